package interop;

import java.util.List;
import java.util.UUID;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** What every client takes: JavaConfig in Go. */
public class Config {
    public List<String> nameServers;
    public String group, instance, namespace, traceTopic, accessKey, secretKey, securityToken;
    public boolean tls;

    /** Go sends an unset string as an empty one. */
    static String or(String value, String otherwise) {
        return value == null || value.isEmpty() ? otherwise : value;
    }

    static String unique() {
        return "java-" + UUID.randomUUID().toString().substring(24);
    }

    String groupOrNew() {
        return or(group, unique());
    }

    String namespaceOrNull() {
        return or(namespace, null);
    }

    boolean traced() {
        return or(traceTopic, null) != null;
    }

    RPCHook hook() {
        if (or(accessKey, null) == null) {
            return null;
        }
        return new AclClientRPCHook(new SessionCredentials(accessKey, secretKey, or(securityToken, null)));
    }

    /** Aims a client at the name servers. Without any, it would ask a public host for some. */
    void apply(ClientConfig client) {
        if (nameServers == null || nameServers.isEmpty()) {
            throw new IllegalArgumentException("no name server given");
        }
        for (String addr : nameServers) {
            if (!addr.matches("(127(\\.\\d{1,3}){3}|\\[::1\\]):\\d+")) {
                throw new IllegalArgumentException("name server " + addr + " is not a loopback IP and port");
            }
        }
        client.setNamesrvAddr(String.join(";", nameServers));
        client.setClientIP("127.0.0.1");
        client.setInstanceName(or(instance, unique()));
        client.setUseTLS(tls);
        client.setMqClientApiTimeout(30_000);
        client.setPersistConsumerOffsetInterval(1000);
    }
}
