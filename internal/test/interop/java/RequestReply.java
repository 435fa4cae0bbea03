package interop;

import java.nio.charset.StandardCharsets;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/** Both ends of a call, on the producer with this handle. Bodies are text. */
public final class RequestReply {
    /** Returns the reply's body. */
    public static final class Request implements Command {
        public long handle;
        public String topic, body;

        public Object run() throws Exception {
            Message request = new Message(topic, body.getBytes(StandardCharsets.UTF_8));
            return new String(Driver.client(handle, DefaultMQProducer.class).request(request, 60_000).getBody(), StandardCharsets.UTF_8);
        }
    }

    /** Answers each request on a topic with "re: " and its body, until the producer is closed. */
    public static final class Respond extends Config implements Command {
        public long handle;
        public String topic;

        public Object run() throws Exception {
            DefaultMQProducer p = Driver.client(handle, DefaultMQProducer.class);
            DefaultMQPushConsumer c = new DefaultMQPushConsumer(groupOrNew());
            apply(c);
            c.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
            c.subscribe(topic, "*");
            c.registerMessageListener((MessageListenerConcurrently) (requests, context) -> {
                try {
                    String reply = "re: " + new String(requests.get(0).getBody(), StandardCharsets.UTF_8);
                    p.send(MessageUtil.createReplyMessage(requests.get(0), reply.getBytes(StandardCharsets.UTF_8)));
                    return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
                } catch (Exception e) {
                    e.printStackTrace();
                    return ConsumeConcurrentlyStatus.RECONSUME_LATER;
                }
            });
            c.start();
            Driver.keep(handle, p, () -> {
                c.shutdown();
                p.shutdown();
            });
            return null;
        }
    }
}
