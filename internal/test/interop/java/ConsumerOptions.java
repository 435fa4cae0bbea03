package interop;

import java.util.List;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

/** JavaConsumerOptions in Go. */
public class ConsumerOptions extends Config {
    public List<Subscription> subscriptions;
    public boolean broadcast, fromLast, omitBodies;

    public static final class Subscription {
        public String topic, tags, sql;

        MessageSelector selector() {
            return sql.isEmpty() ? MessageSelector.byTag(or(tags, "*")) : MessageSelector.bySql(sql);
        }
    }

    ConsumeFromWhere start() {
        return fromLast ? ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET : ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
    }
}
