package interop;

import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.compression.CompressorFactory;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.common.protocol.heartbeat.MessageModel;

/** What the 4.9 client spells its own way. */
final class Compat {
    static MessageModel model(boolean broadcast) {
        return broadcast ? MessageModel.BROADCASTING : MessageModel.CLUSTERING;
    }

    /** The setter changes the flag that is sent, but not the codec that packs the body. */
    static void compress(DefaultMQProducer p, CompressionType type) throws ReflectiveOperationException {
        var impl = p.getDefaultMQProducerImpl();
        impl.setCompressType(type);
        var codec = impl.getClass().getDeclaredField("compressor");
        codec.setAccessible(true);
        codec.set(impl, CompressorFactory.getCompressor(type));
    }

    static void allowPop(DefaultMQPushConsumer c, long invisibleMillis) {
        throw new UnsupportedOperationException("the 4.9 client has no POP");
    }

    static Stream<MessageQueue> popped(DefaultMQPushConsumer c) {
        return Stream.empty();
    }

    static void deliverAt(Message m, long unixMillis) {
        throw new UnsupportedOperationException("the 4.9 client has no timer messages");
    }

    static String recallHandle(SendResult r) {
        return null;
    }

    static String recall(DefaultMQProducer p, String topic, String handle) {
        throw new UnsupportedOperationException("the 4.9 client has no recall");
    }
}
