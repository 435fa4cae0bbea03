package interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientIDSetter;
import org.apache.rocketmq.common.message.MessageExt;

/** The commands of JavaProducer in Go. */
public final class Producers {
    public static final class Options extends Config {
        public String compression, check;
    }

    public static final class Result {
        public String id, offsetId, status, recallHandle, error;
        public Queue queue;
        public long offset;

        Result(SendResult r) {
            id = r.getMsgId();
            offsetId = r.getOffsetMsgId();
            status = r.getSendStatus().name();
            queue = Queue.of(r.getMessageQueue());
            offset = r.getQueueOffset();
            recallHandle = Compat.recallHandle(r);
        }

        Result(Message m, Throwable failure) {
            id = MessageClientIDSetter.getUniqID(m);
            for (Throwable e = failure; e != null; e = e.getCause()) {
                error = error == null ? e.toString() : error + ": " + e;
            }
        }
    }

    private static LocalTransactionState state(String name) {
        return LocalTransactionState.valueOf(Config.or(name, "UNKNOW"));
    }

    /**
     * Starts a producer and connects it to its name server. A first send waits only 3 s for that, which a new JVM on a
     * busy machine can miss.
     */
    static void startConnected(DefaultMQProducer p) throws MQClientException {
        p.start();
        for (int attempt = 0; attempt < 3; attempt++) {
            try {
                p.fetchPublishMessageQueues("TBW102");
                return;
            } catch (MQClientException e) {
                System.err.println(e); // a lasting fault is the send's to report
            }
        }
    }

    public static final class Start implements Command, TransactionListener {
        public long handle;
        public Options options;
        private final Map<String, String> checks = new ConcurrentHashMap<>();

        public Object run() throws Exception {
            TransactionMQProducer p = new TransactionMQProducer(
                options.namespaceOrNull(), options.groupOrNew(), options.hook(), options.traced(), options.traceTopic);
            options.apply(p);
            p.setSendMsgTimeout(30_000);
            p.setTransactionListener(this);
            Compat.compress(p, CompressionType.of(Config.or(options.compression, "ZLIB")));
            startConnected(p);
            Driver.keep(handle, p, p::shutdown);
            return p.buildMQClientId();
        }

        public LocalTransactionState executeLocalTransaction(Message m, Object arg) {
            Transact script = (Transact) arg;
            checks.put(MessageClientIDSetter.getUniqID(m), script.check);
            return state(script.local);
        }

        public LocalTransactionState checkLocalTransaction(MessageExt m) {
            Driver.emit(handle, new Received(m, false));
            return state(checks.getOrDefault(MessageClientIDSetter.getUniqID(m), options.check));
        }
    }

    public static final class Transact implements Command {
        public long handle;
        public Outgoing message;
        public String local, check;

        public Object run() throws Exception {
            return new Result(Driver.client(handle, TransactionMQProducer.class).sendMessageInTransaction(message.toMessage(), this));
        }
    }

    public static final class Recall implements Command {
        public long handle;
        public String topic, recallHandle;

        public Object run() throws Exception {
            return Compat.recall(Driver.client(handle, DefaultMQProducer.class), topic, recallHandle);
        }
    }

    public static final class Queues implements Command {
        public long handle;
        public String topic;

        public Object run() throws Exception {
            return Queue.all(Driver.client(handle, DefaultMQProducer.class).fetchPublishMessageQueues(topic));
        }
    }

    public static final class Send implements Command {
        public long handle;
        public String mode;
        public List<Outgoing> messages;

        public Object run() throws Exception {
            DefaultMQProducer p = Driver.client(handle, DefaultMQProducer.class);
            if (mode.equals("BATCH")) {
                return batch(p);
            }
            Semaphore room = new Semaphore(64);
            List<CompletableFuture<Result>> results = new ArrayList<>();
            for (Outgoing out : messages) {
                room.acquire();
                CompletableFuture<Result> result = new CompletableFuture<>();
                result.thenRun(room::release);
                results.add(result);
                Message m = out.toMessage();
                try {
                    send(p, m, selector(out), out.shardingKey, result);
                } catch (Exception e) {
                    result.complete(new Result(m, e));
                }
            }
            return results.stream().map(CompletableFuture::join).toList();
        }

        private static MessageQueueSelector selector(Outgoing out) {
            if (!out.target.broker.isEmpty()) {
                return (queues, m, key) -> out.target.toMessageQueue();
            }
            return out.shardingKey.isEmpty() ? null : new SelectMessageQueueByHash();
        }

        private void send(DefaultMQProducer p, Message m, MessageQueueSelector selector, String key, CompletableFuture<Result> result)
                throws Exception {
            switch (mode) {
                case "SYNC" -> result.complete(new Result(selector == null ? p.send(m) : p.send(m, selector, key)));
                case "ONEWAY" -> {
                    if (selector == null) {
                        p.sendOneway(m);
                    } else {
                        p.sendOneway(m, selector, key);
                    }
                    result.complete(new Result(m, null));
                }
                case "ASYNC" -> {
                    SendCallback done = new SendCallback() {
                        public void onSuccess(SendResult r) {
                            result.complete(new Result(r));
                        }

                        public void onException(Throwable e) {
                            result.complete(new Result(m, e));
                        }
                    };
                    if (selector == null) {
                        p.send(m, done);
                    } else {
                        p.send(m, selector, key, done);
                    }
                }
                default -> throw new IllegalArgumentException("no send mode " + mode);
            }
        }

        /** Splits the batch's one result, whose ids are joined by commas. The first message's target is the batch's. */
        private List<Result> batch(DefaultMQProducer p) throws Exception {
            List<Message> batch = messages.stream().map(Outgoing::toMessage).toList();
            Queue target = messages.get(0).target;
            SendResult sent = target.broker.isEmpty() ? p.send(batch) : p.send(batch, target.toMessageQueue());
            String[] offsetIds = sent.getOffsetMsgId().split(",");
            List<Result> results = new ArrayList<>();
            for (int i = 0; i < batch.size(); i++) {
                Result r = new Result(sent);
                r.id = MessageClientIDSetter.getUniqID(batch.get(i));
                r.offsetId = offsetIds[Math.min(i, offsetIds.length - 1)]; // a batch queue stores one record
                r.offset += i;
                results.add(r);
            }
            return results;
        }
    }
}
