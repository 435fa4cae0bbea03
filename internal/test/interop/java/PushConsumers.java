package interop;

import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The commands of JavaPush in Go. */
public final class PushConsumers {
    public static final class Options extends ConsumerOptions {
        public boolean orderly, pop;
        public String strategy;
        public int threads, maxReconsumeTimes;
        public long handlerDelay, awaitTermination, invisibleTime;
        public Map<String, Integer> failures;

        AllocateMessageQueueStrategy allocation() {
            return switch (or(strategy, "AVG")) {
                case "AVG" -> new AllocateMessageQueueAveragely();
                case "AVG_BY_CIRCLE" -> new AllocateMessageQueueAveragelyByCircle();
                case "CONSISTENT_HASH" -> new AllocateMessageQueueConsistentHash();
                default -> throw new IllegalArgumentException("no strategy " + strategy);
            };
        }

        boolean fails(Received m) {
            return failures != null && failures.entrySet().stream().anyMatch(f ->
                m.reconsumeTimes < f.getValue() && (f.getKey().equals("*") || m.keys != null && m.keys.contains(f.getKey())));
        }
    }

    public static final class Delivery extends Received {
        public String start, end;
        public boolean failed;

        Delivery(MessageExt m, boolean omitBody) {
            super(m, omitBody);
        }
    }

    public static final class Start implements Command {
        public long handle;
        public Options options;

        public Object run() throws Exception {
            DefaultMQPushConsumer c = new DefaultMQPushConsumer(options.namespaceOrNull(), options.groupOrNew(),
                options.hook(), options.allocation(), options.traced(), options.traceTopic);
            options.apply(c);
            c.setMessageModel(Compat.model(options.broadcast));
            c.setConsumeFromWhere(options.start());
            c.setAwaitTerminationMillisWhenShutdown(TimeUnit.NANOSECONDS.toMillis(options.awaitTermination));
            if (options.pop) {
                Compat.allowPop(c, TimeUnit.NANOSECONDS.toMillis(options.invisibleTime));
            }
            if (options.threads > 0) {
                c.setConsumeThreadMin(options.threads);
                c.setConsumeThreadMax(options.threads);
            }
            if (options.maxReconsumeTimes > 0) {
                c.setMaxReconsumeTimes(options.maxReconsumeTimes);
            }
            for (ConsumerOptions.Subscription s : options.subscriptions) {
                c.subscribe(s.topic, s.selector());
            }
            if (options.orderly) {
                c.registerMessageListener((MessageListenerOrderly) (batch, context) -> handle(batch, context.getMessageQueue())
                    ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
            } else {
                c.registerMessageListener((MessageListenerConcurrently) (batch, context) -> handle(batch, context.getMessageQueue())
                    ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
            }
            c.start();
            Driver.keep(handle, c, c::shutdown);
            return c.buildMQClientId();
        }

        private boolean handle(List<MessageExt> batch, MessageQueue from) {
            Instant start = Instant.now();
            Delivery d = new Delivery(batch.get(0), options.omitBodies);
            d.queue = from == null ? d.queue : Queue.of(from);
            d.failed = options.fails(d);
            try {
                TimeUnit.NANOSECONDS.sleep(options.handlerDelay);
            } catch (InterruptedException e) {
                d.failed = true;
            }
            d.start = start.toString();
            d.end = Instant.now().toString();
            Driver.emit(handle, d);
            return !d.failed;
        }
    }

    public static final class Owned implements Command {
        public long handle;
        public String topic;

        public Object run() {
            DefaultMQPushConsumer c = Driver.client(handle, DefaultMQPushConsumer.class);
            return Queue.all(c.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().entrySet().stream()
                .filter(e -> e.getKey().getTopic().equals(c.withNamespace(topic)) && !e.getValue().isDropped())
                .map(e -> new MessageQueue(topic, e.getKey().getBrokerName(), e.getKey().getQueueId()))
                .sorted()
                .toList());
        }
    }

    public static final class Popped implements Command {
        public long handle;
        public String topic;

        public Object run() {
            DefaultMQPushConsumer c = Driver.client(handle, DefaultMQPushConsumer.class);
            return Queue.all(Compat.popped(c)
                .filter(q -> q.getTopic().equals(c.withNamespace(topic)))
                .map(q -> new MessageQueue(topic, q.getBrokerName(), q.getQueueId()))
                .sorted()
                .toList());
        }
    }

    public static final class Rebalance implements Command {
        public long handle;

        public Object run() {
            MQClientInstance client = Driver.client(handle, DefaultMQPushConsumer.class).getDefaultMQPushConsumerImpl().getmQClientFactory();
            client.updateTopicRouteInfoFromNameServer();
            client.rebalanceImmediately();
            return null;
        }
    }
}
