package retry

import (
	"context"
	"errors"
	"fmt"

	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

var (
	errGone        = errors.New("the broker no longer has the message")
	errDamaged     = errors.New("the stored message is damaged")
	errNotInMemory = errors.New("its body was changed or is no longer in memory, and no broker could give it again")
)

// rereadFromMaster returns an error unless the master still has the message. After a crash or a failover, another
// message may have both of its offsets. stored is nil if the record is there, but is damaged.
func (s *Sender) rereadFromMaster(ctx context.Context, m Message) (master server, stored *protocol.Stored, err error) {
	master, stored, err = s.rereadFromKnownMaster(ctx, m)
	if s.env.Cluster.AwaitNewLeader(ctx, m.Queue, master.addr, err) {
		return s.rereadFromKnownMaster(ctx, m)
	}
	return master, stored, err
}

func (s *Sender) rereadFromKnownMaster(ctx context.Context, m Message) (master server, stored *protocol.Stored, err error) {
	master.broker = s.env.Cluster.BrokerFor(m.Queue).Name
	master.addr, err = s.env.Cluster.Master(ctx, m.Queue)
	if err != nil {
		return master, nil, fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
	}
	stored, err = s.reread(ctx, master, m)
	if errors.Is(err, errDamaged) {
		return master, nil, nil
	}
	return master, stored, err
}

// asReceived returns the message without its master's help: from the pull that it came with, or else from a replica.
func (s *Sender) asReceived(ctx context.Context, m Message) (*protocol.Stored, error) {
	if stored := m.inMemory(); stored != nil {
		return stored, nil
	}
	broker := s.env.Cluster.BrokerFor(m.Queue)
	for _, addr := range broker.Replicas() {
		stored, err := s.reread(ctx, server{broker.Name, addr}, m)
		if err == nil {
			return stored, nil
		}
	}
	return nil, errNotInMemory
}

// inMemory returns nil if the pull is gone, or if the handler has changed the body.
func (m Message) inMemory() *protocol.Stored {
	if m.Answer == nil {
		return nil
	}
	stored, err := m.Answer.Find(m.Offset)
	if err != nil || !stored.Intact {
		return nil
	}
	return stored
}

// restore calls m.OnKept. stored is nil if no broker has shown the message.
func (s *Sender) restore(m Message, stored *protocol.Stored) {
	if m.OnKept == nil {
		return
	}
	if stored == nil {
		stored = m.inMemory()
	}
	if stored == nil {
		return
	}
	restored := s.decode(m, stored)
	restored.Answer = m.Answer
	if s.env.Cluster.Unpack(restored) == nil {
		m.OnKept(&restored.Received)
	}
}

// decode returns m as it was received, with its body still packed.
func (s *Sender) decode(m Message, stored *protocol.Stored) *protocol.Pulled {
	pulled := protocol.FromRecord(&stored.Record, s.env.NS, m.Queue.Broker)
	pulled.Queue = m.Queue
	pulled.Offset = m.Offset
	return pulled
}

// reread pulls the message again. That needs no other right than consuming does, and works through a proxy.
func (s *Sender) reread(ctx context.Context, from server, m Message) (*protocol.Stored, error) {
	h := protocol.PullRequest{QueueRequest: s.env.Cluster.QueueRequest(m.Queue), Group: s.env.WireGroup()}
	h.Offset = m.Offset
	h.MaxMessages = 1
	h.SysFlag = protocol.PullSubscription
	h.Expression = "*"
	h.ExpressionType = protocol.ExpressionTag
	pull := cluster.Pull{Request: protocol.NewCommand(protocol.ReqPull, &h, nil), Queue: m.Queue, Timeout: s.env.RequestTimeout()}
	resp, err := s.unlessSilent(ctx, from, m.Queue, func() (*remoting.Command, error) {
		return s.env.Cluster.Pull(ctx, from.addr, pull)
	})
	if err != nil && !protocol.IsEmptyPull(resp) {
		return nil, err
	}
	var header protocol.PullResponse
	if err := protocol.DecodeFields(resp.Fields, &header); err != nil {
		return nil, err
	}
	if protocol.TellsOfReset(resp) {
		m.OnReset(header.NextOffset) // the broker tells only one pull of it
		s.env.LogReset(m.Queue, header.NextOffset)
		return nil, errors.New("an operator has reset the queue's offset")
	}

	answer := protocol.Answer{Records: resp.Body, OffsetDelta: header.OffsetDelta}
	stored, err := answer.Find(m.Offset)
	switch {
	case errors.Is(err, protocol.ErrNotInAnswer):
		return nil, errGone
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	case !m.is(stored):
		return nil, errGone
	}
	return stored, nil
}

// is reports whether the record at m's offset is m, and not a later message that has taken its place.
func (m Message) is(stored *protocol.Stored) bool {
	if m.StoredAtMillis <= 0 {
		return stored.LogOffset == m.LogOffset
	}
	return stored.StoreTime == m.StoredAtMillis
}
