package interop;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMachineRoomNearby;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByMachineRoom;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.common.message.MessageQueue;

/** Sorts each case as a rebalance does, and returns the share that the named strategy gives. */
public final class Allocate implements Command {
    public String strategy;
    public List<Case> cases;

    public static final class Case {
        public String self;
        public List<String> members, rooms;
        public List<Queue> queues;
        public int points;
    }

    /** A name's room is its first two characters. */
    private static final class ByPrefix implements AllocateMachineRoomNearby.MachineRoomResolver {
        public String brokerDeployIn(MessageQueue q) {
            return q.getBrokerName().substring(0, 2);
        }

        public String consumerDeployIn(String id) {
            return id.substring(0, 2);
        }
    }

    private static AllocateMessageQueueStrategy named(String name, Case c) {
        return switch (name) {
            case "AVG" -> new AllocateMessageQueueAveragely();
            case "AVG_BY_CIRCLE" -> new AllocateMessageQueueAveragelyByCircle();
            case "CONSISTENT_HASH" -> new AllocateMessageQueueConsistentHash(c.points);
            case "MACHINE_ROOM" -> {
                var byRoom = new AllocateMessageQueueByMachineRoom();
                byRoom.setConsumeridcs(new HashSet<>(c.rooms));
                yield byRoom;
            }
            default -> new AllocateMachineRoomNearby(named(name.substring("MACHINE_ROOM_NEARBY-".length()), c), new ByPrefix());
        };
    }

    public Object run() {
        List<List<Queue>> shares = new ArrayList<>();
        for (Case c : cases) {
            List<MessageQueue> queues = c.queues.stream().map(Queue::toMessageQueue).sorted().toList();
            shares.add(Queue.all(named(strategy, c).allocate("G", c.self, queues, c.members.stream().sorted().toList())));
        }
        return shares;
    }
}
