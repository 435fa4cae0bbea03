package operator

import (
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// adoptOffset serves a [protocol.AdoptOffsetRequest].
func (s *Server) adoptOffset(req *cluster.Request) error {
	var h protocol.AdoptOffsetRequest
	if err := protocol.DecodeFields(req.Fields, &h); err != nil {
		return err
	}
	if err := s.checkGroup(h.Group); err != nil {
		return err
	}
	id := s.env.NS.StripQueue(protocol.MessageQueue{Topic: h.Topic, Broker: h.Broker, ID: int(h.QueueID)})
	s.answerAside(req, func() *remoting.Command {
		moved, err := s.moveIfStored(id, h.Offset)
		if err != nil {
			return refusal(err)
		}
		return &remoting.Command{Body: protocol.Marshal(protocol.AdoptOffsetResult{Moved: moved})}
	})
	return nil
}

// moveIfStored moves a queue to offset, if that is the group's offset on the queue's master.
func (s *Server) moveIfStored(id rocketmq.Queue, offset int64) (moved bool, _ error) {
	errNotOwned := fmt.Errorf("this client does not own the queue %.300q", id)
	if !slices.ContainsFunc(s.opts.Queues.Statuses(), func(q queue.Status) bool { return q.Queue == id }) {
		return false, errNotOwned
	}
	addr, err := s.env.Cluster.Master(s.env.Life.Open, id)
	if err != nil {
		return false, err
	}
	stored, found, err := s.env.Cluster.CommittedAt(s.env.Life.Open, addr, s.env.Group, id)
	if err != nil || !found || stored != offset {
		return false, err
	}
	if !s.opts.Queues.Reset(id, offset) {
		return false, errNotOwned
	}
	s.env.Life.Go(func() { s.env.LogReset(id, offset) })
	return true, nil
}
