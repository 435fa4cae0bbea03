package interop;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;

/** The commands of JavaPull in Go. */
public final class PullConsumers {
    public static final class Options extends ConsumerOptions {
        public List<Queue> assign;
    }

    public static final class Start implements Command {
        public long handle;
        public Options options;
        private DefaultLitePullConsumer consumer;

        public Object run() throws Exception {
            consumer = new DefaultLitePullConsumer(options.namespaceOrNull(), options.groupOrNew(), options.hook());
            options.apply(consumer);
            consumer.setEnableMsgTrace(options.traced());
            consumer.setCustomizedTraceTopic(options.traceTopic);
            consumer.setMessageModel(Compat.model(options.broadcast));
            consumer.setConsumeFromWhere(options.start());
            consumer.setAutoCommit(false);
            consumer.setPullBatchSize(32);
            if (options.assign != null) {
                consumer.assign(options.assign.stream().map(Queue::toMessageQueue).toList());
            } else {
                for (ConsumerOptions.Subscription s : options.subscriptions) {
                    consumer.subscribe(s.topic, s.selector());
                }
            }
            consumer.start();
            Driver.keep(handle, this, consumer::shutdown);
            return consumer.buildMQClientId();
        }
    }

    public static final class Poll implements Command {
        public long handle, wait;

        public Object run() {
            Start started = Driver.client(handle, Start.class);
            return Received.all(started.consumer.poll(TimeUnit.NANOSECONDS.toMillis(wait)), started.options.omitBodies);
        }
    }

    public static final class Commit implements Command {
        public long handle;

        public Object run() {
            Driver.client(handle, Start.class).consumer.commitSync();
            return null;
        }
    }

    public static final class Seek implements Command {
        public long handle, offset;
        public Queue queue;

        public Object run() throws Exception {
            Driver.client(handle, Start.class).consumer.seek(queue.toMessageQueue(), offset);
            return null;
        }
    }
}
