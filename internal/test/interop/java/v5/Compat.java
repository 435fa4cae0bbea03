package interop;

import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** What the 5.x client spells its own way. */
final class Compat {
    static MessageModel model(boolean broadcast) {
        return broadcast ? MessageModel.BROADCASTING : MessageModel.CLUSTERING;
    }

    static void compress(DefaultMQProducer p, CompressionType type) {
        p.setCompressType(type);
    }
}
