// Package operator answers the requests that an operator's tools, such as mqadmin, send to a consumer through a
// broker: reset the offsets, show the offsets, show the consumer's state, and handle one chosen message.
//
// It reaches the other parts only through its Options.
package operator

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/meter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// Queues are those that the consumer owns. No method may block.
type Queues interface {
	Statuses() []queue.Status
	// Reset reports whether the consumer has the queue.
	Reset(id rocketmq.Queue, offset int64) bool
}

// A Call runs a handler on one message.
type Call func(*rocketmq.Received) error

// Options describe the consumer to its Server.
type Options struct {
	Queues        Queues
	Subscriptions func() []protocol.Subscription
	Meter         *meter.Meter
	Health        func() error
	// CallFor returns the call of a topic's handler, or nil if there is none.
	CallFor func(topic string) Call

	// The tools show these.
	ConsumeType, Strategy string
	Orderly               bool
	Concurrency           int
}

// A Server is safe for concurrent use.
type Server struct {
	env     *part.Env
	opts    Options
	callEnd task.Event

	mu          sync.Mutex // guards the fields below
	startedAt   time.Time
	directCalls int
}

// NewServer returns the Server of a consumer.
func NewServer(env *part.Env, opts Options) *Server { return &Server{env: env, opts: opts} }

// NoteStart sets the time at which the tools say that the consumer started.
func (s *Server) NoteStart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startedAt = time.Now()
}

// Serve reports whether req is a request of this package. If so, it has answered, or will.
// It runs on the connection's reader, so it leaves the user's code, the logger included, to other goroutines.
func (s *Server) Serve(req *cluster.Request) bool {
	var err error
	switch req.Code {
	case protocol.ReqResetClientOffset:
		err = s.resetOffsets(req)
	case protocol.ReqClientStatus:
		err = s.showOffsets(req)
	case protocol.ReqRunningInfo:
		if req.Fields.Get(protocol.FieldAdoptOffset) != "" {
			err = s.adoptOffset(req)
		} else {
			err = s.showRunningInfo(req)
		}
	case protocol.ReqConsumeDirectly:
		err = s.consumeDirectly(req)
	default:
		return false
	}
	if err != nil {
		req.Reply(refusal(err))
	}
	return true
}

// answerAside makes the answer to req on another goroutine than the connection's reader.
func (s *Server) answerAside(req *cluster.Request, answer func() *remoting.Command) {
	if !s.env.Life.Go(func() { req.Reply(answer()) }) {
		req.Reply(refusal(rocketmq.ErrClosed))
	}
}

func refusal(err error) *remoting.Command {
	return &remoting.Command{Code: protocol.SystemError, Remark: err.Error()}
}

// decodeHeader fills in h, of which group is a field. It refuses a request for another group.
func (s *Server) decodeHeader(req *cluster.Request, h protocol.Header, group *string) error {
	if err := protocol.DecodeFields(req.Fields, h); err != nil && !errors.Is(err, protocol.ErrMissingField) {
		return err
	}
	return s.checkGroup(*group)
}

func (s *Server) checkGroup(wireGroup string) error {
	if wireGroup != s.env.WireGroup() {
		return fmt.Errorf("this client is not in group %.200q", wireGroup)
	}
	return nil
}

func (s *Server) resetOffsets(req *cluster.Request) error {
	var h protocol.ResetOffsetRequest
	if err := s.decodeHeader(req, &h, &h.Group); err != nil {
		return err
	}
	offsets, err := protocol.DecodeResetOffsets(req.Body)
	if err != nil {
		// The broker waits for no answer, so only a report can show this.
		s.env.Life.Go(func() { s.env.Faults.Report(&rocketmq.OpError{Op: fault.OpReset, Err: err}) })
		return err
	}
	moved := map[rocketmq.Queue]int64{}
	for wireQueue, offset := range offsets {
		id := s.env.NS.StripQueue(wireQueue)
		if offset >= 0 && s.opts.Queues.Reset(id, offset) {
			moved[id] = offset
		}
	}
	s.env.Life.Go(func() {
		for id, offset := range moved {
			s.env.LogReset(id, offset)
		}
	})
	req.Reply(&remoting.Command{})
	return nil
}
