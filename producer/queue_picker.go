package producer

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// These limit how many requests one accumulator has in flight to one broker.
const (
	// minRequestsPerBroker applies while few messages wait. With two requests, the broker works on one while the answer
	// to the other travels.
	minRequestsPerBroker = 2
	// busyRequestsPerBroker applies once busyBytes wait. Larger requests would then save little, and more requests keep
	// more of the broker's threads at work.
	busyRequestsPerBroker = 8
	busyBytes             = 32 << 10
	// aloneRequestsPerBroker applies to messages that never share a request, and so gain nothing by waiting.
	aloneRequestsPerBroker = 128
)

// requestsPerBroker returns how many requests may be in flight to one broker while that many messages wait.
func requestsPerBroker(waitingCount, waitingBytes int) int {
	switch {
	case waitingBytes >= maxCoalescedBytes || waitingCount >= protocol.MaxBatchEntries:
		return math.MaxInt // a request is full already, so waiting cannot make it larger
	case waitingBytes >= busyBytes:
		return busyRequestsPerBroker
	default:
		return minRequestsPerBroker
	}
}

// A destination is a queue, and the broker that served it when it was picked.
type destination struct {
	queue  rocketmq.Queue
	broker *cluster.Broker
}

// A queuePicker decides whether an accumulator may start a request, and to which queue. The accumulator's mutex guards
// it.
type queuePicker struct {
	accumulatorID
	cluster   *cluster.Client
	avoidList *avoidList
	next      uint // the position of the queue whose turn is next
}

func newQueuePicker(id accumulatorID, c *cluster.Client, avoidList *avoidList) queuePicker {
	// Each picker starts at a random queue, so that many new producers do not all send to the first one.
	return queuePicker{accumulatorID: id, cluster: c, avoidList: avoidList, next: uint(rand.Uint32())}
}

func (p *queuePicker) destinationOf(q rocketmq.Queue) destination {
	return destination{queue: q, broker: p.cluster.BrokerFor(q)}
}

// pick returns the destination for a new request. ok is false if none may start beside the running ones. limit is the
// result of requestsPerBroker.
func (p *queuePicker) pick(running []*request, limit int) (to destination, ok bool) {
	switch p.kind {
	case pinned:
		return p.pickOwnQueue(running, 1)
	case forReplies:
		return p.pickOwnQueue(running, aloneRequestsPerBroker)
	}
	queues := p.topicQueues()
	if len(queues) == 0 {
		// An unpinned accumulator's own queue names no broker. So the request fails, and its error says why.
		return p.pickOwnQueue(running, 1)
	}
	return p.nextInTurn(queues, func(to destination) bool { return p.hasRoomAt(to, running, limit) })
}

func (p *queuePicker) pickOwnQueue(running []*request, limit int) (to destination, ok bool) {
	if len(running) >= limit {
		return destination{}, false
	}
	return p.destinationOf(p.queue), true
}

// pickForRetry returns the destination for unpinned messages that failedBroker did not store. It prefers another broker.
func (p *queuePicker) pickForRetry(failedBroker string) (to destination, ok bool) {
	queues := p.topicQueues()
	to, ok = p.nextInTurn(queues, func(to destination) bool { return to.broker.Name != failedBroker })
	if ok {
		return to, true
	}
	return p.nextInTurn(queues, func(destination) bool { return true })
}

// topicQueues returns the queues that unpinned messages may go to. If all masters have left the route, it returns the
// queues that they had. A request to one of those then fails with the real reason.
func (p *queuePicker) topicQueues() []rocketmq.Queue {
	route := p.cluster.Cached(p.queue.Topic)
	if route == nil { // the topic has just been forgotten, so the accumulator has no message
		return nil
	}
	if len(route.Write) > 0 {
		return route.Write
	}
	return route.Pinned
}

// everyBroker reports whether holds is true for the name of each broker that the picker may choose. It needs no mutex.
func (p *queuePicker) everyBroker(holds func(broker string) bool) bool {
	if p.kind != unpinned {
		return holds(p.cluster.BrokerFor(p.queue).Name)
	}
	for _, q := range p.topicQueues() {
		if !holds(p.cluster.BrokerFor(q).Name) {
			return false
		}
	}
	return true
}

// hasRoomAt reports whether an unpinned accumulator may start another request to that destination.
func (p *queuePicker) hasRoomAt(to destination, running []*request, limit int) bool {
	toSameBroker := 0
	for _, r := range running {
		if r.to.queue == to.queue && !p.class.alone {
			return false // with one request for each queue, its callbacks run in the order of its offsets
		}
		if r.to.broker.Name == to.broker.Name {
			toSameBroker++
		}
	}
	if p.class.alone {
		return toSameBroker < aloneRequestsPerBroker
	}
	return toSameBroker < limit
}

// nextInTurn returns the next of queues that suits. It skips the brokers that are avoided, unless all of them are.
func (p *queuePicker) nextInTurn(queues []rocketmq.Queue, suits func(destination) bool) (destination, bool) {
	avoided := p.avoidedAmong(queues)
	count := uint(len(queues))
	for i := range count {
		to := p.destinationOf(queues[(p.next+i)%count])
		if !avoided[to.broker.Name] && suits(to) {
			p.next += i + 1
			p.avoidList.recordPick(to.broker.Name)
			return to, true
		}
	}
	return destination{}, false
}

// avoidedAmong returns the brokers to avoid now. It returns none if that would leave none of queues to send to.
func (p *queuePicker) avoidedAmong(queues []rocketmq.Queue) map[string]bool {
	avoided := p.avoidList.current()
	if len(avoided) == 0 {
		return nil
	}
	isUsable := func(q rocketmq.Queue) bool { return !avoided[p.cluster.BrokerFor(q).Name] }
	if !slices.ContainsFunc(queues, isUsable) {
		return nil
	}
	return avoided
}
