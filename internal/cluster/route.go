package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxRouteQueues limits how much memory a name server's answer can make the client allocate.
const maxRouteQueues = 1 << 20

// A Route says where a topic's queues are. It never changes after it is made. Its lists are in the order that the Java
// client gives them.
type Route struct {
	Brokers []*Broker
	// Read are the queues to consume.
	Read []rocketmq.Queue
	// Write are the queues that can be sent to now.
	Write []rocketmq.Queue
	// Pinned are the queues that sharding keys are spread over. They are Write, and also the queues of masters that
	// have left the route since this client first saw it. A key therefore keeps its queue while a broker is down. To
	// take a broker off this list, an operator removes its write permission, or Options.MoveKeysAfter passes.
	Pinned []rocketmq.Queue
	// AwaySince has the brokers that are in Pinned although their masters are away, and when the client first saw that.
	AwaySince map[string]time.Time
	// Template says that the topic does not exist yet. The queues are those that a send would create.
	Template bool

	acting map[string]bool // the brokers whose listed master is a replica that acts for the true one
	static *staticRoute    // nil for a plain topic
}

// newRoute makes a route from a name server's answer. wasPinned is Pinned of the topic's route before it.
func newRoute(topic string, data *protocol.TopicRoute, brokers []*Broker, wasPinned []rocketmq.Queue) (*Route, error) {
	orderConf, err := parseOrderConf(data.OrderConf)
	if err != nil {
		return nil, err
	}
	if err := checkQueueCount(slices.Concat(data.Queues, orderConf)); err != nil {
		return nil, err
	}

	hasMaster := map[string]bool{}
	for _, b := range brokers {
		hasMaster[b.Name] = b.hasListedMaster()
	}
	r := &Route{Brokers: brokers, AwaySince: map[string]time.Time{}, acting: map[string]bool{}}
	for _, b := range data.Brokers {
		if b.IsActing {
			hasMaster[b.Name] = false
			r.acting[b.Name] = true
		}
	}
	isUp := map[string]bool{} // the brokers for which this answer lists both the topic's queues and a master
	for _, entry := range data.Queues {
		isUp[entry.Broker] = hasMaster[entry.Broker]
		if entry.Perm&protocol.PermRead != 0 {
			r.Read = appendQueues(r.Read, topic, entry.Broker, entry.ReadQueues)
		}
		if entry.Perm&protocol.PermWrite != 0 && isUp[entry.Broker] {
			r.Write = appendQueues(r.Write, topic, entry.Broker, entry.WriteQueues)
		}
	}
	slices.SortFunc(r.Read, protocol.CompareQueues)
	slices.SortFunc(r.Write, protocol.CompareQueues)

	if len(data.Mappings) > 0 {
		if err := r.useLogicalQueues(topic, data.Mappings); err != nil {
			return nil, err
		}
		return r, nil
	}
	if len(orderConf) > 0 {
		for _, entry := range orderConf {
			r.Pinned = appendQueues(r.Pinned, topic, entry.Broker, entry.WriteQueues)
		}
		return r, nil
	}
	r.Pinned = slices.Clone(r.Write)
	now := time.Now()
	for _, q := range wasPinned {
		if !protocol.IsLogical(q) && !isUp[q.Broker] { // q got this name above, from the broker that listed it
			r.Pinned = append(r.Pinned, q)
			r.AwaySince[q.Broker] = now
		}
	}
	slices.SortFunc(r.Pinned, protocol.CompareQueues)
	return r, nil
}

// continueAbsences gives the brokers that were already away in previous the times that they had there. If moveKeysAfter
// is above zero, it then takes those that have been away so long out of Pinned, provided that another broker can have
// their keys. It is the last step in making r.
func (r *Route) continueAbsences(previous *Route, moveKeysAfter time.Duration) {
	for broker, since := range previous.AwaySince {
		if _, isAway := r.AwaySince[broker]; !isAway {
			continue
		}
		r.AwaySince[broker] = since
		if moveKeysAfter > 0 && time.Since(since) >= moveKeysAfter && len(r.Write) > 0 {
			delete(r.AwaySince, broker)
			r.Pinned = slices.DeleteFunc(r.Pinned, func(q rocketmq.Queue) bool { return q.Broker == broker })
		}
	}
}

func checkQueueCount(entries []protocol.QueueData) error {
	remaining := maxRouteQueues
	for _, entry := range entries {
		count := max(entry.ReadQueues, entry.WriteQueues, 0)
		if count > remaining {
			return fmt.Errorf("%w: the route has more than %d queues", rocketmq.ErrTooLarge, maxRouteQueues)
		}
		remaining -= count
	}
	return nil
}

// parseOrderConf reads a route's orderTopicConf, such as "brokerA:4;brokerB:4". An operator sets it to choose the
// queues that sharding keys are spread over.
func parseOrderConf(conf string) ([]protocol.QueueData, error) {
	var entries []protocol.QueueData
	for text := range strings.FieldsFuncSeq(conf, func(r rune) bool { return r == ';' }) {
		broker, count, _ := strings.Cut(text, ":")
		n, err := strconv.Atoi(count)
		if err != nil {
			return nil, fmt.Errorf("the route's orderTopicConf has %q where broker:count belongs", text)
		}
		entries = append(entries, protocol.QueueData{Broker: broker, WriteQueues: n})
	}
	return entries, nil
}

// appendQueues appends a broker's queues with the ids 0 to count-1.
func appendQueues(queues []rocketmq.Queue, topic, broker string, count int) []rocketmq.Queue {
	for id := range count {
		queues = append(queues, rocketmq.Queue{Topic: topic, Broker: broker, ID: id})
	}
	return queues
}

// HasBroker reports whether the route lists a broker of that name. A nil route lists none.
func (r *Route) HasBroker(name string) bool {
	return r != nil && slices.ContainsFunc(r.Brokers, func(b *Broker) bool { return b.Name == name })
}

// equal reports whether two routes say the same. other may be nil.
func (r *Route) equal(other *Route) bool {
	if other == nil || r.Template != other.Template || !r.static.equal(other.static) {
		return false
	}
	sameQueues := slices.Equal(r.Read, other.Read) && slices.Equal(r.Write, other.Write) && slices.Equal(r.Pinned, other.Pinned)
	sameBroker := func(a, b *Broker) bool { return a.Name == b.Name && maps.Equal(a.Addrs, b.Addrs) }
	sameAbsences := maps.EqualFunc(r.AwaySince, other.AwaySince, time.Time.Equal) && maps.Equal(r.acting, other.acting)
	return sameQueues && sameAbsences && slices.EqualFunc(r.Brokers, other.Brokers, sameBroker)
}

// addrs returns the addresses that the route lists, of masters and of replicas.
func (r *Route) addrs() []string {
	var addrs []string
	for _, b := range r.Brokers {
		addrs = slices.AppendSeq(addrs, maps.Values(b.Addrs))
	}
	return addrs
}
