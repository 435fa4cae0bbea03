package interop;

import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Instant;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** JavaReceived in Go. */
public class Received {
    public String topic, tag, bodySha256, id, offsetId, bornAt, storedAt, bornHost, storeHost;
    public List<String> keys;
    public byte[] body;
    public Map<String, String> properties = new TreeMap<>(), system = new TreeMap<>();
    public int bodyLength, flag, sysFlag, reconsumeTimes;
    public Queue queue;
    public long offset, logOffset;

    Received(MessageExt m, boolean omitBody) {
        topic = m.getTopic();
        tag = m.getTags();
        keys = m.getKeys() == null ? null : List.of(m.getKeys().split(" "));
        body = omitBody ? null : m.getBody();
        bodySha256 = sha256(m.getBody());
        bodyLength = m.getBody().length;
        if (m.getProperties() != null) {
            m.getProperties().forEach((name, value) ->
                (MessageConst.STRING_HASH_SET.contains(name) ? system : properties).put(name, value));
        }
        flag = m.getFlag();
        sysFlag = m.getSysFlag();
        id = m.getMsgId();
        offsetId = m instanceof MessageClientExt c ? c.getOffsetMsgId() : m.getMsgId();
        queue = Queue.of(new MessageQueue(m.getTopic(), m.getBrokerName(), m.getQueueId()));
        offset = m.getQueueOffset();
        logOffset = m.getCommitLogOffset();
        reconsumeTimes = m.getReconsumeTimes();
        bornAt = Instant.ofEpochMilli(m.getBornTimestamp()).toString();
        storedAt = Instant.ofEpochMilli(m.getStoreTimestamp()).toString();
        bornHost = hostPort(m.getBornHost());
        storeHost = hostPort(m.getStoreHost());
    }

    static List<Received> all(List<MessageExt> messages, boolean omitBodies) {
        return messages.stream().map(m -> new Received(m, omitBodies)).toList();
    }

    static String sha256(byte[] data) {
        try {
            return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(data));
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException(e);
        }
    }

    private static String hostPort(SocketAddress address) {
        InetSocketAddress a = (InetSocketAddress) address;
        String host = a.getAddress().getHostAddress();
        return (host.contains(":") ? "[" + host + "]" : host) + ":" + a.getPort();
    }
}
