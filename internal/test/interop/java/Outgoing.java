package interop;

import java.time.OffsetDateTime;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.common.message.Message;

/** JavaMessage in Go. */
public final class Outgoing {
    public String topic, tag, shardingKey, deliverAt;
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
        if (deliverAt != null) {
            Compat.deliverAt(m, OffsetDateTime.parse(deliverAt).toInstant().toEpochMilli());
        }
        return m;
    }
}
