package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/deadletter"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxOwnPropertiesBytes leaves room for what a broker adds. Beyond it, a copy does without its reason and its timer.
const maxOwnPropertiesBytes = protocol.MaxPropertiesBytes - 512

var (
	errNoWritableQueue = errors.New("no broker has a writable retry queue")
	errGroupIsLocked   = errors.New("a 5.x broker dead-letters the copy of a retry while the group is orderly")
)

// A target is a retry queue that may take a copy.
type target struct {
	server
	queue rocketmq.Queue
}

// sendCopy sends the message to the retry topic, and returns the name of the broker that took it.
// sendBackErr is why there was no send-back, and may be nil.
func (s *Sender) sendCopy(ctx context.Context, m Message, stored *protocol.Stored, sendBackErr error) (broker string, err error) {
	route, err := s.env.Cluster.Route(ctx, s.env.RetryTopic())
	if err == nil && len(route.Write) == 0 && sendBackErr == nil {
		route, err = s.env.Cluster.Refresh(ctx, s.env.RetryTopic()) // or a route that is out of date would choose the worse way
	}
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		route = new(cluster.Route)
	} else if err != nil {
		return "", err
	}

	own := s.env.Cluster.BrokerFor(m.Queue)
	targets := listedTargets(route)
	if own.Master != "" && !route.HasBroker(own.Name) { // the route of a new retry topic comes late, above all from a proxy
		targets = append(targets, s.firstRetryQueueOf(own))
	}
	if i := slices.IndexFunc(targets, func(t target) bool { return t.broker == own.Name }); i > 0 && sendBackErr == nil {
		targets[0], targets[i] = targets[i], targets[0] // where a send-back would have put it
	}
	if code, _ := cluster.Code(sendBackErr); code == protocol.NoPermission {
		// It is read-only, though the route may not show that yet. It would store the copy all the same.
		targets = slices.DeleteFunc(targets, func(t target) bool { return t.broker == own.Name })
	}
	broker, err = s.offerCopy(ctx, targets, m, stored)
	if err == nil || ctx.Err() != nil {
		return broker, err
	}

	s.env.Cluster.Stale(s.env.RetryTopic())
	broker, unlistedErr := s.offerCopy(ctx, s.unlistedTargets(ctx, route, own), m, stored)
	if unlistedErr != nil {
		return "", err
	}
	return broker, nil
}

// listedTargets returns one queue of each broker on which the retry topic is written and read, in a random order.
func listedTargets(route *cluster.Route) []target {
	var targets []target
	for _, b := range route.Brokers {
		queues := slices.DeleteFunc(onBroker(route.Write, b.Name), func(q rocketmq.Queue) bool { return !slices.Contains(route.Read, q) })
		if len(queues) > 0 {
			targets = append(targets, target{server{b.Name, b.Master}, queues[rand.IntN(len(queues))]})
		}
	}
	rand.Shuffle(len(targets), func(i, j int) { targets[i], targets[j] = targets[j], targets[i] })
	return targets
}

// unlistedTargets returns the other masters of own's cluster that have no retry topic yet, because the group reads
// nothing from them. A copy creates the topic there.
func (s *Sender) unlistedTargets(ctx context.Context, route *cluster.Route, own *cluster.Broker) []target {
	var targets []target
	for _, b := range s.allBrokers(ctx) {
		if b.Cluster == own.Cluster && b.Name != own.Name && b.Master != "" && !route.HasBroker(b.Name) {
			targets = append(targets, s.firstRetryQueueOf(b))
		}
	}
	return targets
}

func (s *Sender) firstRetryQueueOf(b *cluster.Broker) target {
	return target{server{b.Name, b.Master}, rocketmq.Queue{Topic: s.env.RetryTopic(), Broker: b.Name}}
}

func onBroker(queues []rocketmq.Queue, broker string) []rocketmq.Queue {
	return slices.DeleteFunc(slices.Clone(queues), func(q rocketmq.Queue) bool { return q.Broker != broker })
}

// offerCopy tries the targets in turn. If none takes the copy, it returns the last error.
func (s *Sender) offerCopy(ctx context.Context, targets []target, m Message, stored *protocol.Stored) (broker string, err error) {
	err = errNoWritableQueue
	for _, t := range targets {
		err = s.copyTo(ctx, t, m, stored)
		if err == nil || ctx.Err() != nil {
			return t.broker, err
		}
	}
	return "", err
}

func (s *Sender) copyTo(ctx context.Context, to target, m Message, stored *protocol.Stored) error {
	if s.locksQueues && !m.DeadLetter && !s.env.Cluster.KnownV4(to.addr) {
		return errGroupIsLocked
	}
	properties := s.propertiesOfCopy(m, stored)
	if m.DeadLetter || m.Unfinished {
		return s.storeCopy(ctx, to, m, stored, properties)
	}
	// A timer adds to the properties after the broker has answered. If they then do not fit, the broker drops the message.
	if len(properties) <= maxOwnPropertiesBytes && s.mayUseTimer(ctx, m, to.server) {
		millis := strconv.FormatInt(m.Delay.Length.Milliseconds(), 10)
		err := s.storeCopy(ctx, to, m, stored, protocol.AppendProperty(slices.Clip(properties), protocol.PropDelayMillis, millis))
		if !isRefusalOfTimer(err) {
			return err
		}
	}
	return s.storeCopy(ctx, to, m, stored, protocol.AppendProperty(properties, protocol.PropDelayLevel, strconv.Itoa(s.delayLevel(m))))
}

func (s *Sender) storeCopy(ctx context.Context, to target, m Message, stored *protocol.Stored, properties []byte) error {
	attemptsMade := min(max(m.Attempt, 1), math.MaxInt32-1)
	if m.Unfinished {
		attemptsMade--
	}
	// The broker dead-letters a copy whose count is past this limit. 4.9 and 5.x differ by one in that, so the limit
	// is one that leaves no doubt.
	limit := int32(math.MaxInt32)
	if m.DeadLetter {
		limit = 0
	}
	h := protocol.SendRequest{
		Group:          s.env.WireGroup(), // access control asks for the right to consume as this group
		Topic:          s.env.NS.Wrap(to.queue.Topic),
		Broker:         to.broker,
		QueueID:        int32(to.queue.ID),
		TemplateTopic:  protocol.TemplateTopic,
		TemplateQueues: 1,
		SysFlag:        stored.SysFlag &^ (protocol.FlagTxMask | protocol.FlagBornHostV6 | protocol.FlagStoreHostV6),
		BornTime:       stored.BornTime,
		Flag:           stored.Flag,
		Properties:     string(properties),
		Reconsumes:     int32(attemptsMade),
		MaxReconsumes:  &limit,
	}
	if len(h.Properties) > protocol.MaxPropertiesBytes {
		return fmt.Errorf("%w: the properties of a retry would take %d bytes", rocketmq.ErrTooLarge, len(h.Properties))
	}
	_, err := s.call(ctx, to.server, to.queue, protocol.NewCommand(protocol.ReqSend, &h, stored.Body))
	if code, _ := cluster.Code(err); code == protocol.SlaveNotAvailable {
		return nil // it is stored, and there is no replica to wait for
	}
	return err
}

// propertiesOfCopy returns the message's properties, with those that a broker adds to a retry, apart from its delay.
func (s *Sender) propertiesOfCopy(m Message, stored *protocol.Stored) []byte {
	var text []byte
	for name, value := range protocol.Properties(string(stored.Properties)) {
		if isKeptInCopy(name) {
			text = protocol.AppendProperty(text, name, value)
		}
	}
	offsetID := string(protocol.AppendOffsetID(nil, stored.StoreHost, m.LogOffset))
	originID := cmp.Or(stored.Property(protocol.PropOriginID), offsetID)
	text = protocol.AppendProperty(text, protocol.PropOriginID, originID)
	text = protocol.AppendProperty(text, protocol.PropID, cmp.Or(stored.Property(protocol.PropID), originID))
	topic, reason := firstTopicOf(stored), m.Reason.Text
	if m.IsPopped {
		topic = s.env.NS.Wrap(m.Topic) // its record may name one of POP's retry topics
	}
	if !m.DeadLetter {
		topic = s.retryTopicProperty(m, stored)
		reason = s.decode(m, stored).DeadLetterReason() // for a handler that reads dead letters
	}
	text = protocol.AppendProperty(text, protocol.PropRetryTopic, topic)
	return protocol.AppendProperty(text, protocol.PropReason, deadletter.Reason(reason, maxOwnPropertiesBytes-len(text)))
}

// isKeptInCopy is false for the properties that a copy gets anew, and for those that would make the broker repeat what
// it did with the first send.
func isKeptInCopy(name string) bool {
	switch name {
	case protocol.PropID, protocol.PropOriginID, protocol.PropRetryTopic, protocol.PropDelayLevel, protocol.PropReason,
		protocol.PropWait, protocol.PropHalf, protocol.PropRealTopic, protocol.PropRealQueue, protocol.PropMultiDispatch,
		protocol.PropReceipt, "INNER_MULTI_QUEUE_OFFSET", "INNER_NUM", "INNER_BASE", "__CRC32#":
		return false
	}
	isTimer := strings.HasPrefix(name, "TIMER_") && protocol.IsReserved(name)
	return !isTimer
}

// firstTopicOf is the RETRY_TOPIC that a send-back gives a message. A broker never replaces one that is there.
func firstTopicOf(stored *protocol.Stored) string {
	return cmp.Or(stored.Property(protocol.PropRetryTopic), string(stored.Topic))
}

// retryTopicProperty is the RETRY_TOPIC that leads a retry to the handler that failed. A message that was read from
// another group's dead letters, or that someone has sent again with all its properties, names another topic.
func (s *Sender) retryTopicProperty(m Message, stored *protocol.Stored) string {
	if m.Queue.Topic == s.env.RetryTopic() {
		return firstTopicOf(stored)
	}
	if m.IsPopped {
		return s.env.NS.Wrap(m.Topic)
	}
	return s.env.NS.Wrap(m.Queue.Topic)
}
