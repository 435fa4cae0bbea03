package interop;

import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** What the 5.x client spells its own way. */
final class Compat {
    static MessageModel model(boolean broadcast) {
        return broadcast ? MessageModel.BROADCASTING : MessageModel.CLUSTERING;
    }

    static void compress(DefaultMQProducer p, CompressionType type) {
        p.setCompressType(type);
    }

    /** Makes a consumer ask the brokers for its queues and its mode. An invisible time of 0 keeps Java's default. */
    static void allowPop(DefaultMQPushConsumer c, long invisibleMillis) {
        c.setClientRebalance(false);
        if (invisibleMillis > 0) {
            c.setPopInvisibleTime(invisibleMillis);
        }
    }

    static Stream<MessageQueue> popped(DefaultMQPushConsumer c) {
        return c.getDefaultMQPushConsumerImpl().getRebalanceImpl().getPopProcessQueueTable().entrySet().stream()
            .filter(e -> !e.getValue().isDropped())
            .map(e -> e.getKey());
    }

    static void deliverAt(Message m, long unixMillis) {
        m.setDeliverTimeMs(unixMillis);
    }

    static String recallHandle(SendResult r) {
        return r.getRecallHandle();
    }

    static String recall(DefaultMQProducer p, String topic, String handle) throws Exception {
        return p.recallMessage(topic, handle);
    }
}
