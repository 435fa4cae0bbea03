package interop;

import java.util.Collection;
import java.util.List;
import org.apache.rocketmq.common.message.MessageQueue;

/** JavaQueue in Go. */
public final class Queue {
    public String topic, broker;
    public int id;

    static Queue of(MessageQueue mq) {
        Queue q = new Queue();
        q.topic = mq.getTopic();
        q.broker = mq.getBrokerName();
        q.id = mq.getQueueId();
        return q;
    }

    static List<Queue> all(Collection<MessageQueue> queues) {
        return queues.stream().map(Queue::of).toList();
    }

    MessageQueue toMessageQueue() {
        return new MessageQueue(topic, broker, id);
    }
}
