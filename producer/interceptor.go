package producer

import (
	"context"
	"maps"
	"strconv"

	"github.com/rocketmq/rocketmq"
)

// An Interceptor sees each valid message of every mode, on the caller's goroutine, before a queue is chosen.
//
// If it returns an error, the message is not sent. Otherwise done, if it is not nil, is called exactly once with the
// result that the caller gets. The done function of the last interceptor runs first.
//
// An Interceptor and its done function may send. They must not call Flush or Close, which would wait for them.
type Interceptor func(ctx context.Context, info *SendInfo) (done func(Result, error), err error)

// SendInfo describes a message to an Interceptor.
type SendInfo struct {
	// Group is the producer's Options.Group, and Mode is the method by which the message is sent.
	Group string
	Mode  Mode
	// Message is a copy, and its Properties are never nil. Changes to Properties are sent, and other changes are
	// ignored. Its Body and Keys are still the caller's memory.
	Message rocketmq.Message
}

// Mode is the method by which a message is sent.
type Mode int

// These modes stand for Send, SendAsync, SendOneway, SendBatch, SendTransaction, Request and Reply.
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

// intercept runs the interceptors, and returns the message to send in place of msg. Their done functions become
// observers of m.
func (p *Producer) intercept(ctx context.Context, m *pending, msg *rocketmq.Message) (*rocketmq.Message, error) {
	info := &SendInfo{Group: p.opts.Group, Mode: m.mode, Message: *msg}
	info.Message.Properties = make(map[string]string, len(msg.Properties))
	maps.Copy(info.Message.Properties, msg.Properties)
	for _, interceptor := range p.opts.Interceptors {
		var done func(Result, error)
		err := p.callBeforeSend(m, "Interceptor", func() (err error) {
			done, err = interceptor(ctx, info)
			return err
		})
		if err != nil {
			return nil, err
		}
		if done != nil {
			m.observers = append(m.observers, done)
		}
	}
	changed := *msg
	changed.Properties = info.Message.Properties
	return &changed, nil
}
