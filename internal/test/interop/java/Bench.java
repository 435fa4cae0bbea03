package interop;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** Runs one job of the benchmark, step for step as cmd/bench/worker.go does. */
public final class Bench extends Config implements Command {
    private static final int PRIMERS = 16, ACK_MESSAGE = 200051;
    private static final String[] KEYS = new String[1024];

    static {
        Arrays.setAll(KEYS, i -> "key-" + i);
    }

    public String work, topic;
    public byte[] body;
    public int messages, callers, inFlight, batch, keys, concurrency;
    public long duration, handlerTime;
    public boolean keyed, orderly, autoBatch;

    public static final class Outcome {
        public long messages, elapsed, cpu, p50, p99;
    }

    private final Outcome outcome = new Outcome();
    private final AtomicInteger next = new AtomicInteger();
    private CountDownLatch unanswered = new CountDownLatch(0); // a POP drain's acknowledgements
    private long began, cpuBefore;

    private static long cpu() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    private synchronized void begin() {
        cpuBefore = cpu();
        began = System.nanoTime();
    }

    private synchronized void end(long count, long[] latencies) {
        outcome.elapsed = System.nanoTime() - began;
        outcome.cpu = cpu() - cpuBefore;
        outcome.messages = count;
        if (latencies != null) {
            Arrays.sort(latencies, 0, (int) count);
            outcome.p50 = latencies[(int) (count / 2)];
            outcome.p99 = latencies[(int) (count * 99 / 100)];
        }
    }

    public Object run() throws Exception {
        if (work.equals("drain") || pops()) {
            drain();
            return outcome;
        }
        if (work.equals("drainKeys")) {
            drainKeys();
            return outcome;
        }
        DefaultMQProducer p = new DefaultMQProducer(group);
        apply(p);
        p.setSendMsgTimeout(30_000);
        if (autoBatch) {
            DefaultMQProducer.class.getMethod("setAutoBatch", boolean.class).invoke(p, true); // 5.x only
        }
        Producers.startConnected(p);
        try {
            if (work.equals("relay")) {
                relay(p);
            } else {
                p.send(message(0, body));
                begin();
                if (work.equals("async")) {
                    async(p);
                } else {
                    sync(p);
                }
            }
        } finally {
            p.shutdown();
        }
        return outcome;
    }

    private boolean pops() {
        return work.equals("drainPop");
    }

    private Message message(int i, byte[] content) {
        return new Message(topic, "tag", KEYS[i % KEYS.length], content);
    }

    private boolean more() {
        return next.get() == 0 || next.get() < messages && System.nanoTime() - began < duration;
    }

    private void sync(DefaultMQProducer p) throws Exception {
        long[] latencies = callers == 1 && batch == 1 ? new long[messages] : null;
        Callable<Void> caller = () -> {
            while (more()) {
                int first = next.getAndAdd(batch);
                long start = System.nanoTime();
                if (batch == 1) {
                    p.send(message(first, body));
                } else {
                    List<Message> list = new ArrayList<>(batch);
                    for (int i = 0; i < batch; i++) {
                        list.add(message(first + i, body));
                    }
                    p.send(list);
                }
                if (latencies != null) {
                    latencies[first] = System.nanoTime() - start;
                }
            }
            return null;
        };
        ExecutorService threads = Executors.newFixedThreadPool(callers);
        try {
            for (Future<Void> done : threads.invokeAll(Collections.nCopies(callers, caller))) {
                done.get();
            }
            end(next.get(), latencies);
        } finally {
            threads.shutdown();
        }
    }

    private void async(DefaultMQProducer p) throws Exception {
        Semaphore room = new Semaphore(inFlight);
        AtomicReference<Throwable> failure = new AtomicReference<>();
        MessageQueueSelector byKey = new SelectMessageQueueByHash();
        SendCallback done = new SendCallback() {
            public void onSuccess(SendResult r) {
                room.release();
            }

            public void onException(Throwable e) {
                failure.set(e);
                room.release();
            }
        };
        while (more()) {
            room.acquire();
            Message m = message(next.getAndIncrement(), body);
            if (keyed) {
                p.send(m, byKey, m.getKeys(), done);
            } else {
                p.send(m, done);
            }
        }
        room.acquire(inFlight);
        end(next.get(), null);
        if (failure.get() != null) {
            throw new IllegalStateException(failure.get());
        }
    }

    /** Starts a consumer that passes on each message's number once. */
    private DefaultMQPushConsumer consume(int count, IntConsumer handle) throws Exception {
        AtomicIntegerArray seen = new AtomicIntegerArray(count);
        Consumer<Message> once = m -> {
            int number = ByteBuffer.wrap(m.getBody()).getInt();
            if (seen.compareAndSet(number, 0, 1)) {
                handle.accept(number);
            }
        };
        DefaultMQPushConsumer c = pops() ? popConsumer() : new DefaultMQPushConsumer(group);
        apply(c);
        c.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        c.setConsumeMessageBatchMaxSize(batch);
        if (concurrency > 0) {
            c.setConsumeThreadMin(concurrency);
            c.setConsumeThreadMax(concurrency);
        }
        c.subscribe(topic, "*");
        if (orderly) {
            c.registerMessageListener((MessageListenerOrderly) (list, context) -> {
                list.forEach(once);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            c.registerMessageListener((MessageListenerConcurrently) (list, context) -> {
                list.forEach(once);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        c.start();
        return c;
    }

    /** Returns a consumer that counts unanswered down. It sends one acknowledgement for each message, and awaits none. */
    private DefaultMQPushConsumer popConsumer() {
        unanswered = new CountDownLatch(messages);
        DefaultMQPushConsumer c = new DefaultMQPushConsumer(group, new RPCHook() {
            public void doBeforeRequest(String addr, RemotingCommand request) {}

            public void doAfterResponse(String addr, RemotingCommand request, RemotingCommand response) {
                if (request.getCode() == ACK_MESSAGE && response != null && response.getCode() == 0) {
                    unanswered.countDown();
                }
            }
        }, new AllocateMessageQueueAveragely());
        Compat.allowPop(c, 0);
        return c;
    }

    private static void await(CountDownLatch left) throws InterruptedException {
        if (!left.await(3, TimeUnit.MINUTES)) {
            throw new IllegalStateException(left.getCount() + " messages were not handled");
        }
    }

    private void drain() throws Exception {
        CountDownLatch left = new CountDownLatch(messages);
        AtomicBoolean started = new AtomicBoolean();
        DefaultMQPushConsumer c = consume(messages, number -> {
            if (!started.get() && started.compareAndSet(false, true)) {
                begin();
            }
            left.countDown();
        });
        try {
            await(left);
            if (!unanswered.await(1, TimeUnit.MINUTES)) {
                throw new IllegalStateException(unanswered.getCount() + " acknowledgements were not answered");
            }
            end(messages, null);
        } finally {
            c.shutdown();
        }
    }

    /** As in cmd/bench/drain_keys.go. */
    private void drainKeys() throws Exception {
        AtomicIntegerArray finished = new AtomicIntegerArray(keys);
        AtomicInteger handled = new AtomicInteger();
        AtomicReference<String> disorder = new AtomicReference<>();
        CountDownLatch ended = new CountDownLatch(1);
        DefaultMQPushConsumer c = consume(messages, number -> {
            synchronized (this) {
                if (began == 0) {
                    begin();
                }
            }
            int key = number % keys, turn = number / keys, due = finished.get(key);
            if (turn != due) {
                disorder.compareAndSet(null, "out of order: message " + (turn + 1) + " of key " + key + " began when " + due + " had finished");
            }
            for (long until = System.nanoTime() + handlerTime; System.nanoTime() < until; ) {
                LockSupport.parkNanos(until - System.nanoTime());
            }
            finished.set(key, turn + 1);
            int count = handled.incrementAndGet();
            synchronized (this) {
                boolean over = count == messages || duration > 0 && System.nanoTime() - began >= duration;
                if (over && ended.getCount() > 0) {
                    end(count, null);
                    ended.countDown();
                }
            }
        });
        try {
            await(ended);
        } finally {
            c.shutdown();
        }
        if (disorder.get() != null) {
            throw new IllegalStateException(disorder.get());
        }
    }

    private void relay(DefaultMQProducer p) throws Exception {
        long[] sent = new long[PRIMERS + messages], handled = new long[sent.length];
        CountDownLatch primed = new CountDownLatch(PRIMERS), left = new CountDownLatch(sent.length);
        DefaultMQPushConsumer c = consume(sent.length, number -> {
            handled[number] = System.nanoTime();
            primed.countDown();
            left.countDown();
        });
        try {
            for (int i = 0; i < sent.length; i++) {
                if (i == PRIMERS) {
                    await(primed);
                    begin();
                }
                if (i > PRIMERS) {
                    LockSupport.parkNanos(began + (i - PRIMERS) * duration / messages - System.nanoTime());
                }
                Message m = message(i, ByteBuffer.wrap(body.clone()).putInt(i).array());
                sent[i] = System.nanoTime();
                p.send(m);
            }
            await(left);
            long[] latencies = new long[messages];
            Arrays.setAll(latencies, i -> handled[PRIMERS + i] - sent[PRIMERS + i]);
            end(messages, latencies);
        } finally {
            c.shutdown();
        }
    }
}
