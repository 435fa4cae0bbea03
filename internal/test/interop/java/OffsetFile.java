package interop;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.store.LocalFileOffsetStore;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.common.message.MessageQueue;

/** Returns what LocalFileOffsetStore has for each queue, and then stores each offset plus add. */
public final class OffsetFile implements Command {
    public String clientId, group;
    public List<Queue> queues;
    public long add;

    public Object run() throws Exception {
        ClientConfig config = new ClientConfig();
        config.setNamesrvAddr("127.0.0.1:1"); // never dialled: the instance is not started, and only lends its id
        LocalFileOffsetStore store = new LocalFileOffsetStore(new MQClientInstance(config, 0, clientId), group);
        store.load();
        List<MessageQueue> all = queues.stream().map(Queue::toMessageQueue).toList();
        List<Long> found = new ArrayList<>();
        for (MessageQueue q : all) {
            long offset = store.readOffset(q, ReadOffsetType.READ_FROM_STORE);
            found.add(offset);
            store.updateOffset(q, offset + add, false);
        }
        store.persistAll(new HashSet<>(all));
        return found;
    }
}
