package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A failed message has two ways to the retry topic or the dead-letter queue.
//
// A send-back names the message by its log offset, and its own master copies what it finds there. The master answers
// with success whatever that is, and even if it drops it. So the Sender first makes sure that a send-back will do.
//
// A copy is an ordinary send to the retry topic, which any broker can take. Unlike a send-back, it waits for the replicas.
// Only a copy can have a timer, a dead letter's reason, or a count of attempts that the consumer chooses.

var (
	errNoLogOffset   = errors.New("it is too damaged to be named to the broker; reset the offset past it")
	errInBatch       = errors.New("a broker cannot send back one entry of a stored batch")
	errCompacted     = errors.New("a broker cannot send back a message of a compacted topic")
	errOtherTopic    = errors.New("the broker would retry it under the topic in its RETRY_TOPIC")
	errCopyIsSafer   = errors.New("a send-back could lose it")
	errCostsAttempt  = errors.New("a send-back would use up an attempt")
	errOtherSegment  = errors.New("its queue may have moved, and a send-back would then name another message")
	errNoRetryQueues = errors.New("the group has retryQueueNums=0, so the broker would drop it")
)

// Send sends one message back, and waits for the answer. If it returns nil, a broker has taken the message.
func (s *Sender) Send(ctx context.Context, m Message) error {
	broker, stored, err := s.tryEachWay(ctx, m)
	if err != nil {
		return err
	}
	s.env.Faults.Clear(m.Queue, fault.OpSendBack)

	retryTopic := s.env.RetryTopic()
	if m.DeadLetter {
		s.meter.DeadLettered()
		s.tellOfDeadLetter(m, stored)
	} else if !s.env.Cluster.Cached(retryTopic).HasBroker(broker) {
		s.env.Cluster.Stale(retryTopic) // the broker has a retry queue now, and somebody must read it
	}
	return nil
}

// tryEachWay returns the name of the broker that took the message, and the message, unless its record is damaged.
func (s *Sender) tryEachWay(ctx context.Context, m Message) (broker string, stored *protocol.Stored, err error) {
	if m.LogOffset < 0 {
		return "", nil, errNoLogOffset
	}
	if m.IsPopped {
		return s.tryWaysOfPopped(ctx, m)
	}
	master, stored, sendBackErr := s.rereadFromMaster(ctx, m)
	isBest := false
	if sendBackErr == nil {
		isBest, sendBackErr = s.checkSendBack(ctx, master, m, stored)
	}
	if sendBackErr == nil && isBest {
		sendBackErr = s.sendBack(ctx, master, m)
		if sendBackErr == nil {
			return master.broker, stored, nil
		}
	}
	if ctx.Err() != nil {
		return "", nil, fault.WhileRetrying(ctx.Err(), sendBackErr)
	}

	var copyErr error
	if stored == nil {
		stored, copyErr = s.asReceived(ctx, m)
	}
	if copyErr == nil {
		broker, copyErr = s.sendCopy(ctx, m, stored, sendBackErr)
	}
	if copyErr == nil {
		return broker, stored, nil
	}
	if sendBackErr == nil {
		sendBackErr = s.sendBackInstead(ctx, master, m, stored != nil && copyMayWorkLater(copyErr))
	}
	if sendBackErr == nil {
		return master.broker, stored, nil
	}
	s.restore(m, stored)
	return "", nil, fmt.Errorf("%w; and no copy could be sent: %w", sendBackErr, copyErr)
}

// sendBackInstead follows a copy that was the better way, and has failed. If the next copy may succeed, that is worth
// waiting for, unless a send-back is known to be as safe.
func (s *Sender) sendBackInstead(ctx context.Context, master server, m Message, nextCopyMayWork bool) error {
	if m.Unfinished {
		return errCostsAttempt
	}
	retries, err := s.checkRetryQueues(ctx, master, m) // again, because the copy has fetched the retry topic's route
	if err != nil {
		return err
	}
	isSafe := retries == yes && !s.env.Cluster.BrokerFor(m.Queue).IsReplicated()
	if !isSafe && nextCopyMayWork {
		return errCopyIsSafer
	}
	return s.sendBack(ctx, master, m)
}

// copyMayWorkLater is false if only an operator could remove the cause of err.
func copyMayWorkLater(err error) bool {
	lasting := []error{errGroupIsLocked, errNoWritableQueue, rocketmq.ErrTooLarge}
	return !fault.IsFinal(err) && !slices.ContainsFunc(lasting, func(cause error) bool { return errors.Is(err, cause) })
}

// checkRetryQueues returns an error if the broker would drop what is sent back.
func (s *Sender) checkRetryQueues(ctx context.Context, master server, m Message) (fact, error) {
	retries, err := s.groupHasRetryQueues(ctx, master, m.Queue)
	if err == nil && (retries == no || retries == unknown && s.routeShowsNoRetryQueue(master.broker)) {
		err = errNoRetryQueues
	}
	return retries, err
}

// checkSendBack returns an error if a send-back could lose the message. Otherwise it reports whether a send-back is
// better than a copy. stored is what the master holds, and is nil if that is damaged.
func (s *Sender) checkSendBack(ctx context.Context, master server, m Message, stored *protocol.Stored) (isBest bool, err error) {
	if m.Unfinished {
		return false, nil // sendBackInstead refuses it too
	}
	// The leader of a logical queue also serves the messages in other brokers' logs, but sends back only from its own.
	isInOwnLog := stored != nil && stored.StoreHost.String() == master.addr
	if protocol.IsLogical(m.Queue) && !isInOwnLog {
		return false, errOtherSegment
	}
	if stored != nil {
		if err := s.checkRecord(ctx, master, m, stored); err != nil {
			return false, err
		}
	}
	retries, err := s.checkRetryQueues(ctx, master, m)
	if err != nil {
		return false, err
	}
	return retries == yes && (stored == nil || !s.isCopyBetter(ctx, master, m, stored)), nil
}

func (s *Sender) isCopyBetter(ctx context.Context, master server, m Message, stored *protocol.Stored) bool {
	// A new master may lack a retry that no replica has confirmed, and yet get the offset that has passed its message.
	needsReplica := s.env.Cluster.BrokerFor(m.Queue).IsReplicated()
	// The broker goes by the count in the record, which lacks the attempts that were made in place.
	countIsWrong := int(stored.Reconsumes)+1 != m.Attempt
	return needsReplica || countIsWrong || m.Reason.Text != "" || s.mayUseTimer(ctx, m, master)
}

// checkRecord returns an error unless the broker would copy this very message, and for the handler that failed.
func (s *Sender) checkRecord(ctx context.Context, master server, m Message, stored *protocol.Stored) error {
	switch {
	case stored.InBatch:
		return errInBatch
	case stored.LogOffset != m.LogOffset:
		return errCompacted // only a compaction moves a record
	case !m.DeadLetter && firstTopicOf(stored) != s.retryTopicProperty(m, stored):
		return errOtherTopic
	case stored.Property(protocol.PropKeys) == "", m.Queue.Topic == s.env.RetryTopic():
		return nil // a compacted topic keeps no message without keys
	}
	// The records of a compacted topic have an offset in another log, and nothing else in them shows that.
	compacted, err := s.topicIsCompacted(ctx, master, m.Queue)
	switch {
	case err != nil:
		return err
	case compacted == yes:
		return errCompacted
	case compacted == unknown:
		return fmt.Errorf("%w, and this one does not tell whether %q is one", errCompacted, m.Queue.Topic)
	}
	return nil
}

func (s *Sender) routeShowsNoRetryQueue(broker string) bool {
	route := s.env.Cluster.Cached(s.env.RetryTopic())
	return route.HasBroker(broker) && len(onBroker(route.Read, broker)) == 0
}

func (s *Sender) sendBack(ctx context.Context, master server, m Message) error {
	h := protocol.SendBackRequest{
		Group:         s.env.WireGroup(),
		Broker:        master.broker,
		LogOffset:     m.LogOffset,
		OriginTopic:   s.env.NS.Wrap(m.Topic), // 5.5 cannot dead-letter without it
		DelayLevel:    int32(s.delayLevel(m)),
		MaxReconsumes: &s.maxReconsumes,
	}
	if m.DeadLetter {
		h.DelayLevel = -1
	}
	_, err := s.call(ctx, master, m.Queue, protocol.NewCommand(protocol.ReqSendBack, &h, nil))
	return err
}
