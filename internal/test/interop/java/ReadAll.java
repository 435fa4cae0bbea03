package interop;

import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.message.MessageQueue;

/** Reads every queue of a topic to its present end. */
public final class ReadAll extends Config implements Command {
    public String topic;
    public boolean omitBodies;

    public Object run() throws Exception {
        DefaultMQPullConsumer c = new DefaultMQPullConsumer(namespaceOrNull(), or(group, "java-reader"), hook());
        apply(c);
        c.start();
        try {
            List<Received> all = new ArrayList<>();
            for (MessageQueue q : new TreeSet<>(c.fetchSubscribeMessageQueues(topic))) {
                for (long offset = c.minOffset(q), end = c.maxOffset(q); offset < end; ) {
                    PullResult pulled = c.pull(q, "*", offset, 32, 30_000);
                    if (pulled.getPullStatus() != PullStatus.FOUND) {
                        throw new IllegalStateException(q + " ends at " + end + ", but at " + offset + " gave " + pulled);
                    }
                    all.addAll(Received.all(pulled.getMsgFoundList(), omitBodies));
                    offset = pulled.getNextBeginOffset();
                }
            }
            return all;
        } finally {
            c.shutdown();
        }
    }
}
