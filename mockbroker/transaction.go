package mockbroker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// checkPatience is how long, in real time, an unanswered check holds up Advance and the next check. Without it a fast
// clock would ask twice, and two commits deliver twice.
const checkPatience = 2 * time.Second

func halfQueue() store.Queue { return store.Queue{Topic: protocol.HalfTopic} }
func opQueue() store.Queue   { return store.Queue{Topic: protocol.HalfOpTopic} }

// A half is a half message that no op message has settled.
type half struct {
	checkFrom int64
	askedAt   time.Time      // real time
	asked     *remoting.Conn // nil once it has answered
}

func (h *half) awaitsAnswer() bool {
	return h.asked != nil && h.asked.Err() == nil && time.Since(h.askedAt) < checkPatience
}

func (s *shard) loadHalves() error {
	s.halves = map[int64]*half{}
	return errors.Join(s.each(halfQueue(), 0, s.track), s.each(opQueue(), 0, func(op *protocol.Record) {
		if offset, err := strconv.ParseInt(string(op.Body), 10, 64); err == nil {
			delete(s.halves, offset)
		}
	}))
}

// immunity is how long a half message asks not to be checked.
func (s *shard) immunity(rec *protocol.Record) int64 {
	if seconds, err := strconv.ParseInt(store.Property(rec, protocol.PropCheckAfter), 10, 32); err == nil && seconds != -1 {
		return seconds * 1000
	}
	return s.CheckAfter.Milliseconds()
}

// track counts a half message's age from its store time, since its born time is on the producer's clock.
func (s *shard) track(rec *protocol.Record) {
	h := &half{checkFrom: rec.StoreTime}
	if number(rec, protocol.PropCheckTimes) == 0 {
		h.checkFrom += s.immunity(rec)
	}
	s.halves[rec.QueueOffset] = h
	s.wakeAt(s.nextCheck)
}

func (s *shard) putHalf(rec *protocol.Record) *remoting.Command {
	if s.Version == V5 {
		s.set(rec, "__transactionId__", store.Property(rec, protocol.PropID))
	}
	s.divert(rec, halfQueue())
	rec.SysFlag &^= protocol.FlagTxMask
	refusal := s.put(rec)
	if refusal == nil && string(rec.Topic) == protocol.HalfTopic {
		s.track(rec)
	}
	return refusal
}

// settle writes the op message that ends the checks of a half message.
func (s *shard) settle(offset int64) error {
	op := protocol.Record{
		Topic: []byte(protocol.HalfOpTopic), Body: strconv.AppendInt(nil, offset, 10), BornTime: s.now(), BornHost: s.master().server.addr,
	}
	s.set(&op, protocol.PropTag, "d")
	if err := s.append(&op); err != nil {
		return err
	}
	delete(s.halves, offset)
	return nil
}

// endTransaction does not look at earlier decisions, and neither does RocketMQ.
func (b *broker) endTransaction(_ *request, h *protocol.EndTransactionRequest) *remoting.Command {
	if b.isReplica() {
		return &remoting.Command{Code: protocol.SlaveNotAvailable}
	}
	if pending := b.halves[h.QueueOffset]; pending != nil {
		pending.asked = nil
	}
	if h.Decision != protocol.FlagTxCommit && h.Decision != protocol.FlagTxRollback {
		return nil
	}
	rec, err := b.store.At(h.LogOffset)
	switch {
	case err != nil || string(rec.Topic) != protocol.HalfTopic:
		return refuse(protocol.SystemError, "Find prepared transaction message failed")
	case b.Version == V5 && !h.FromCheck && store.Property(&rec, protocol.PropCheckAfter) != "" &&
		b.now()-rec.StoreTime > max(b.immunity(&rec), b.CheckAfter.Milliseconds()):
		return &remoting.Command{Code: protocol.IllegalOperation}
	case store.Property(&rec, protocol.PropProducerGroup) != h.Group:
		return refuse(protocol.SystemError, "The producer group wrong")
	case rec.QueueOffset != h.QueueOffset:
		return refuse(protocol.SystemError, "The transaction state table offset wrong")
	}
	if h.Decision == protocol.FlagTxCommit {
		restore(&rec)
		if b.Version == V5 {
			b.set(&rec, protocol.PropRealTopic, "", protocol.PropRealQueue, "")
		}
		rec.SysFlag, rec.PreparedOffset = rec.SysFlag|protocol.FlagTxCommit, h.LogOffset
		if refusal := b.put(&rec); refusal != nil {
			return refusal
		}
	}
	return outcome(b.settle(h.QueueOffset))
}

// checkHalves runs a round of checks, if one is due.
func (s *shard) checkHalves(now int64) error {
	if now >= s.nextCheck {
		s.nextCheck = now + max(s.CheckInterval.Milliseconds(), 1)
		for _, offset := range slices.Sorted(maps.Keys(s.halves)) {
			if h := s.halves[offset]; now >= h.checkFrom && !h.awaitsAnswer() {
				if err := s.check(offset); err != nil {
					return err
				}
			}
		}
	}
	if len(s.halves) > 0 {
		s.wakeAt(s.nextCheck)
	}
	return nil
}

// check stores a half message again with its count raised, and asks a producer about the copy.
func (s *shard) check(offset int64) error {
	rec, err := s.store.Get(halfQueue(), offset)
	if errors.Is(err, store.ErrNoRecord) { // expired
		delete(s.halves, offset)
		return nil
	}
	if err != nil {
		return err
	}
	checks := number(&rec, protocol.PropCheckTimes)
	raised := rec
	s.set(&raised, protocol.PropCheckTimes, strconv.FormatInt(checks+1, 10))
	if checks >= int64(s.MaxChecks) || len(raised.Properties)+len("WAIT=false;") > protocol.MaxPropertiesBytes {
		return s.giveUp(&rec)
	}
	if err := s.append(&raised); err != nil {
		return err
	}
	s.track(&raised)
	s.master().askProducer(raised)
	return s.settle(offset)
}

func (s *shard) giveUp(rec *protocol.Record) error {
	offset := rec.QueueOffset
	if _, err := s.ensureTopic(protocol.ChecksRunOutTopic, 1); err != nil {
		return err
	}
	rec.Topic = []byte(protocol.ChecksRunOutTopic)
	if err := s.append(rec); err != nil {
		return err
	}
	return s.settle(offset)
}

// askProducer sends a check to the next producer of a half message's group, if any is connected.
func (b *broker) askProducer(rec protocol.Record) {
	g := b.producers[store.Property(&rec, protocol.PropProducerGroup)]
	if g == nil {
		return
	}
	producers := g.connected()
	if len(producers) == 0 {
		return
	}
	g.turn = (g.turn + 1) % len(producers)
	conn, pending := producers[g.turn].conn, b.halves[rec.QueueOffset]
	pending.asked, pending.askedAt = conn, time.Now()

	id := store.Property(&rec, protocol.PropID)
	h := protocol.CheckTransactionRequest{
		Half:     protocol.Half{QueueOffset: rec.QueueOffset, LogOffset: rec.LogOffset, ID: id, TransactionID: id, Broker: b.name},
		OffsetID: offsetID(&rec),
	}
	restore(&rec)
	b.set(&rec, protocol.PropWait, "false")
	if b.Version == V5 {
		h.Topic = protocol.HalfTopic
	}
	b.server.tell(conn, protocol.NewCommand(protocol.ReqCheckTransaction, &h, rec.Append(nil)))
}

func (c *Cluster) awaitCheckAnswers() {
	ctx, cancel := context.WithTimeout(context.Background(), checkPatience)
	defer cancel()
	// A producer that stays silent is no error.
	_ = c.await(ctx, func(s *shard) error {
		for _, h := range s.halves {
			if h.awaitsAnswer() {
				return context.DeadlineExceeded
			}
		}
		return nil
	})
}
