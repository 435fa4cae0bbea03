package producer

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// An Interceptor sees each valid message of every mode, on the sender's goroutine, before a queue is chosen. An error
// refuses the message. Otherwise done, if not nil, gets what the sender gets, exactly once; the last interceptor's
// runs first.
type Interceptor func(ctx context.Context, info *SendInfo) (done func(Result, error), err error)

// SendInfo describes a message to an Interceptor.
type SendInfo struct {
	Group string
	Mode  Mode
	// Message is a copy. Changes to its Properties, which are never nil, are sent; others are ignored.
	// Its Body and Keys are still the sender's.
	Message rocketmq.Message
}

// Mode is the method by which a message is sent.
type Mode int

// The modes.
const (
	ModeSync Mode = iota
	ModeAsync
	ModeOneway
	ModeBatch
	ModeTransaction
	ModeRequest
	ModeReply
)

// String returns a name such as "sync".
func (m Mode) String() string {
	names := [...]string{"sync", "async", "oneway", "batch", "transaction", "request", "reply"}
	if m < 0 || int(m) >= len(names) {
		return "mode " + strconv.Itoa(int(m))
	}
	return names[m]
}

// intercept returns the message to send in place of msg, and leaves the interceptors' done functions in s.
func (p *Producer) intercept(ctx context.Context, s *pending, msg *rocketmq.Message) (*rocketmq.Message, error) {
	info := &SendInfo{Group: p.opts.Group, Mode: s.mode, Message: *msg}
	info.Message.Properties = make(map[string]string, len(msg.Properties))
	maps.Copy(info.Message.Properties, msg.Properties)
	for _, interceptor := range p.opts.Interceptors {
		err := safe.Call("Interceptor", func() error {
			done, err := interceptor(ctx, info)
			if done != nil && err == nil {
				s.observers = append(s.observers, done)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	changed := *msg
	changed.Properties = info.Message.Properties
	return &changed, nil
}

// conclude tells s's observers how it ended, and returns that.
func (p *Producer) conclude(s *pending, res Result, err error) (Result, error) {
	for _, done := range slices.Backward(s.observers) {
		p.tell("an Interceptor's done", done, res, err)
	}
	return res, err
}

func (p *Producer) tell(name string, done func(Result, error), res Result, err error) {
	if panicked := safe.Call(name, func() error { done(res, err); return nil }); panicked != nil {
		p.cluster.Report(&rocketmq.OpError{Op: "callback", Queue: res.Queue, Err: panicked})
	}
}
