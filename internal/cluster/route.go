package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxRouteQueues bounds what a route can make the client allocate.
const maxRouteQueues = 1 << 20

// A Broker is a master and its replicas. It is never changed once made.
type Broker struct {
	Name, Cluster string
	// Addrs are those that the name server lists, by broker id.
	Addrs map[int64]string
	// Master is Addrs[0], or where the master last was while it is not listed. It is empty if there has been none.
	Master string
}

func newBroker(data protocol.BrokerData, before *Broker) *Broker {
	b := &Broker{Name: data.Name, Cluster: data.Cluster, Addrs: make(map[int64]string, len(data.Addrs))}
	for id, addr := range data.Addrs {
		b.Addrs[id] = dialable(addr)
	}
	if b.Master = b.Addrs[0]; b.Master == "" && before != nil && !slices.Contains(b.Replicas(), before.Master) {
		b.Master = before.Master
	}
	return b
}

// Replicas returns the addresses other than the master's, by ascending id.
func (b *Broker) Replicas() []string {
	var addrs []string
	for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
		if id != 0 {
			addrs = append(addrs, b.Addrs[id])
		}
	}
	return addrs
}

// ReadAddrs returns the addresses in the order in which to try them for reading. A master that the name server no
// longer lists comes last.
func (b *Broker) ReadAddrs() []string {
	replicas := b.Replicas()
	switch {
	case b.Addrs[0] != "":
		return append([]string{b.Master}, replicas...)
	case b.Master != "":
		return append(replicas, b.Master)
	default:
		return replicas
	}
}

// A Route says where a topic's queues are. It is never changed once made, and its lists are in Java's order.
type Route struct {
	Brokers []*Broker
	// Read are the queues to consume.
	Read []rocketmq.Queue
	// Write are the queues that can be sent to now.
	Write []rocketmq.Queue
	// Pinned are the queues that keys are spread over: Write, and those of masters that have dropped out of the route
	// since this client first saw it. A broker leaves this list by having its write permission withdrawn.
	Pinned []rocketmq.Queue
	// Template says that the topic does not exist yet, and that these are the queues that sending would create.
	Template bool
}

// newRoute derives a route from a name server's answer and from the route before it, which may be nil.
func newRoute(topic string, data *protocol.TopicRoute, brokers []*Broker, before *Route) (*Route, error) {
	r := &Route{Brokers: brokers}
	ordered, err := parseOrderConf(data.OrderConf)
	if err != nil {
		return nil, err
	}
	var total int64
	for _, qd := range slices.Concat(data.Queues, ordered) {
		if total += int64(max(qd.ReadQueues, qd.WriteQueues, 0)); total > maxRouteQueues || total < 0 {
			return nil, fmt.Errorf("%w: the route has more than %d queues", rocketmq.ErrTooLarge, maxRouteQueues)
		}
	}

	hasMaster := map[string]bool{}
	for _, b := range brokers {
		hasMaster[b.Name] = b.Addrs[0] != ""
	}
	settled := map[string]bool{} // brokers on whose writable queues this answer has the last word
	for _, qd := range data.Queues {
		if qd.Perm&protocol.PermRead != 0 {
			r.Read = appendQueues(r.Read, topic, qd.Broker, qd.ReadQueues)
		}
		if settled[qd.Broker] = hasMaster[qd.Broker]; hasMaster[qd.Broker] && qd.Perm&protocol.PermWrite != 0 {
			r.Write = appendQueues(r.Write, topic, qd.Broker, qd.WriteQueues)
		}
	}
	slices.SortFunc(r.Read, protocol.CompareQueues)
	slices.SortFunc(r.Write, protocol.CompareQueues)

	if len(ordered) > 0 {
		for _, qd := range ordered {
			r.Pinned = appendQueues(r.Pinned, topic, qd.Broker, qd.WriteQueues)
		}
		return r, nil
	}
	r.Pinned = slices.Clone(r.Write)
	if before != nil {
		for _, q := range before.Pinned {
			if !settled[q.Broker] {
				r.Pinned = append(r.Pinned, q)
			}
		}
		slices.SortFunc(r.Pinned, protocol.CompareQueues)
	}
	return r, nil
}

// parseOrderConf reads "brokerA:4;brokerB:4", with which an operator fixes the list that keys are spread over.
func parseOrderConf(conf string) ([]protocol.QueueData, error) {
	var parts []protocol.QueueData
	for entry := range strings.FieldsFuncSeq(conf, func(r rune) bool { return r == ';' }) {
		broker, count, _ := strings.Cut(entry, ":")
		n, err := strconv.Atoi(count)
		if err != nil {
			return nil, fmt.Errorf("the route's orderTopicConf has %q where broker:count belongs", entry)
		}
		parts = append(parts, protocol.QueueData{Broker: broker, WriteQueues: n})
	}
	return parts, nil
}

func appendQueues(queues []rocketmq.Queue, topic, broker string, n int) []rocketmq.Queue {
	for id := range n {
		queues = append(queues, rocketmq.Queue{Topic: topic, Broker: broker, ID: id})
	}
	return queues
}

// HasBroker reports whether the route lists a broker of that name. A nil route lists none.
func (r *Route) HasBroker(name string) bool {
	return r != nil && slices.ContainsFunc(r.Brokers, func(b *Broker) bool { return b.Name == name })
}

func (r *Route) equal(o *Route) bool {
	return o != nil && r.Template == o.Template &&
		slices.Equal(r.Read, o.Read) && slices.Equal(r.Write, o.Write) && slices.Equal(r.Pinned, o.Pinned) &&
		slices.EqualFunc(r.Brokers, o.Brokers, func(a, b *Broker) bool { return a.Name == b.Name && maps.Equal(a.Addrs, b.Addrs) })
}

// addrs returns the addresses that the route lists.
func (r *Route) addrs() []string {
	var addrs []string
	for _, b := range r.Brokers {
		addrs = slices.AppendSeq(addrs, maps.Values(b.Addrs))
	}
	return addrs
}
