package rebalance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// MachineRoom divides only the queues of the brokers in these rooms. A broker is in a room if its name is "room@name".
// Nobody reads the other queues.
func MachineRoom(rooms ...string) Strategy {
	rooms = slices.Clone(rooms)
	return forMembers("MACHINE_ROOM", func(in Input, self int) ([]rocketmq.Queue, error) {
		if len(rooms) == 0 {
			return nil, fmt.Errorf("%w: MachineRoom has no room", rocketmq.ErrInvalid)
		}
		queues := keep(in.Queues, func(q rocketmq.Queue) bool {
			parts := strings.Split(strings.TrimRight(q.Broker, "@"), "@")
			return len(parts) == 2 && slices.Contains(rooms, parts[0])
		})
		each := len(queues) / len(in.Members)
		share := slices.Clone(queues[self*each : (self+1)*each])
		if rest := queues[each*len(in.Members):]; self < len(rest) {
			share = append(share, rest[self])
		}
		return share, nil
	})
}

// Nearby divides each room's queues among the members in that room, with the inner strategy. The zero Strategy means
// Average. If a room has no member, all members share its queues. queueRoom and memberRoom return the room of a queue
// and of a client id. An empty room name is an error.
func Nearby(inner Strategy, queueRoom func(rocketmq.Queue) string, memberRoom func(clientID string) string) Strategy {
	if inner.Assign == nil {
		inner = Average()
	}
	return forMembers("MACHINE_ROOM_NEARBY-"+inner.Name, func(in Input, _ int) (share []rocketmq.Queue, _ error) {
		queues, err := byRoom(in.Queues, queueRoom)
		if err != nil {
			return nil, err
		}
		members, err := byRoom(in.Members, memberRoom)
		if err != nil {
			return nil, err
		}
		home := memberRoom(in.Self)
		unserved := slices.DeleteFunc(slices.SortedFunc(maps.Keys(queues), protocol.CompareJava), func(room string) bool {
			return members[room] != nil
		})
		for _, room := range append([]string{home}, unserved...) {
			part := in
			part.Queues = queues[room]
			if part.Queues == nil {
				continue
			}
			if room == home {
				part.Members = members[home]
			}
			won, err := inner.Assign(part)
			if err != nil {
				return nil, err
			}
			share = append(share, won...)
		}
		return share, nil
	})
}

func byRoom[T rocketmq.Queue | string](items []T, roomOf func(T) string) (map[string][]T, error) {
	if roomOf == nil {
		return nil, fmt.Errorf("%w: Nearby needs both of its functions", rocketmq.ErrInvalid)
	}
	rooms := map[string][]T{}
	for _, item := range items {
		room := roomOf(item)
		if room == "" {
			return nil, fmt.Errorf("%w: Nearby was given no room for %v", rocketmq.ErrInvalid, item)
		}
		rooms[room] = append(rooms[room], item)
	}
	return rooms, nil
}
