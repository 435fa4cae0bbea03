// Package rebalance holds the strategies by which a consumer group divides a topic's queues.
//
// Each member works out its own share. So all members of a group must use the same strategy, also the Java members.
// Each strategy but Fixed gives the same result as Java's strategy with the same Name.
package rebalance

import (
	"slices"

	"github.com/rocketmq/rocketmq"
)

// A Strategy chooses one member's share of a topic's queues. A consumer treats the zero Strategy as Average.
type Strategy struct {
	// Name is what RocketMQ's tools show for the strategy. The strategies of this package have Java's names, such as
	// "AVG".
	Name string
	// Assign returns the queues that the member Input.Self is to read. It must not change its input. After an error the
	// member keeps the queues that it has.
	Assign func(Input) ([]rocketmq.Queue, error)
}

// An Input is what a Strategy needs to work out one share. Members and Queues are sorted in the same way as in Java.
type Input struct {
	// Namespace, Group and Topic say what is divided. Self is the client id of the member that asks.
	Namespace, Group, Topic, Self string
	// Members are the client ids of the group's members.
	Members []string
	// Queues are the topic's queues.
	Queues []rocketmq.Queue
	// Listing is normally 0. A broker can list Self more than once in Members. The member then asks once for each of
	// those places, with Listing 0, 1 and so on, and reads all the shares.
	Listing int
}

// forMembers makes a strategy that gives nothing to a client which the broker does not list.
func forMembers(name string, share func(in Input, self int) ([]rocketmq.Queue, error)) Strategy {
	return Strategy{name, func(in Input) ([]rocketmq.Queue, error) {
		skip := in.Listing
		for i, member := range in.Members {
			if member != in.Self {
				continue
			}
			if skip == 0 {
				return share(in, i)
			}
			skip--
		}
		return nil, nil
	}}
}

// Average gives each member a run of neighbouring queues. It is the default here and in Java.
func Average() Strategy {
	return forMembers("AVG", func(in Input, self int) ([]rocketmq.Queue, error) {
		each, extra := len(in.Queues)/len(in.Members), len(in.Queues)%len(in.Members)
		start := func(member int) int { return member*each + min(member, extra) }
		return slices.Clone(in.Queues[start(self):start(self+1)]), nil
	})
}

// Circle deals the queues out one at a time, which spreads each member over the brokers.
func Circle() Strategy {
	return forMembers("AVG_BY_CIRCLE", func(in Input, self int) (share []rocketmq.Queue, _ error) {
		for i := self; i < len(in.Queues); i += len(in.Members) {
			share = append(share, in.Queues[i])
		}
		return share, nil
	})
}

// Fixed gives this member the listed queues, if they exist. It ignores the other members. A topic that is not listed,
// such as the retry topic, is divided as by Average.
func Fixed(queues ...rocketmq.Queue) Strategy {
	listed, topics := map[rocketmq.Queue]bool{}, map[string]bool{}
	for _, q := range queues {
		listed[q], topics[q.Topic] = true, true
	}
	return Strategy{"CONFIG", func(in Input) ([]rocketmq.Queue, error) {
		if !topics[in.Topic] {
			return Average().Assign(in)
		}
		return keep(in.Queues, func(q rocketmq.Queue) bool { return listed[q] }), nil
	}}
}

func keep(queues []rocketmq.Queue, wanted func(rocketmq.Queue) bool) []rocketmq.Queue {
	return slices.DeleteFunc(slices.Clone(queues), func(q rocketmq.Queue) bool { return !wanted(q) })
}
