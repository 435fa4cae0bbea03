// Package rebalance holds the ways in which a consumer group shares a topic's queues.
//
// There is no leader: each member works out its own share, so every member of a group, in any language, must use
// the same strategy. Apart from Fixed, each gives what the Java class of the same Name gives.
package rebalance

import (
	"slices"

	"github.com/rocketmq/rocketmq"
)

// A Strategy picks one member's share of a topic. Consumers take the zero Strategy for Average.
type Strategy struct {
	// Name is Java's, such as "AVG".
	Name string
	// Assign must not change its input. After an error the member keeps the queues that it has.
	Assign func(Input) ([]rocketmq.Queue, error)
}

// Input is what every member of the group sees, and which of them is asking. Both lists are sorted as Java sorts.
type Input struct {
	Namespace, Group, Topic, Self string
	Members                       []string // client ids
	Queues                        []rocketmq.Queue
	// Listing tells which of its places in Members is meant, from 0, if the broker lists Self more than once.
	// The member asks for each, and reads all that it gets.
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

// Fixed gives this member those of the listed queues that exist, whoever else is in the group. Topics that it does
// not list, the retry topic among them, are shared as by Average.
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
