package interop;

import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;

/** JavaMessage in Go. */
public final class Outgoing {
    public String topic, tag, shardingKey;
    public List<String> keys;
    public byte[] body;
    public Map<String, String> properties;
    public int flag, delayLevel;
    public Queue target;

    Message toMessage() {
        Message m = new Message(topic, tag, keys == null ? "" : String.join(" ", keys), flag, body, true);
        if (properties != null) {
            properties.forEach(m::putUserProperty);
        }
        if (delayLevel > 0) {
            m.setDelayTimeLevel(delayLevel);
        }
        return m;
    }
}
