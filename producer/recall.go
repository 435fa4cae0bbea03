package producer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// ErrTooLate is the error of Recall for a message that is due. The broker has delivered it, or is about to.
var ErrTooLate = errors.New("producer: too late to recall the message, because it is due")

// Recall cancels a message that was sent with DeliverAt, so that it is never delivered. handle comes from
// [Result.RecallHandle], or from Java's SendResult. Any producer of the same cluster and namespace may use it. It needs
// the right to send to the topic, and a 5.x broker with recallMessageEnable=true.
//
// A broker does not look for the message, so it is safe to repeat a recall. Recall retries as a send does, but always on
// the broker that the handle names. If the send was retried, another broker may hold a copy, which is still delivered.
//
// The error matches ErrTooLate once the message is due by the broker's clock, which can be up to a second before DeliverAt.
// It matches rocketmq.ErrInvalid for a bad handle, and rocketmq.ErrUnsupported if the broker has no recall or has it
// turned off. If an attempt may have cancelled the message, the error also matches rocketmq.ErrOutcomeUnknown.
func (p *Producer) Recall(ctx context.Context, handle string) error {
	gen, err := p.sends.enter()
	if err != nil {
		return err
	}
	defer gen.leave()
	r, err := p.newRecall(handle)
	if err != nil {
		return err
	}
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.opts.SendTimeout)
		defer cancel()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(p.lifetime, cancel)
	defer stopWatching()

	err = r.run(ctx)
	if r.answer != nil {
		p.traceRecall(r, err == nil)
	}
	return r.finalError(err)
}

// A recall is the state of one call of Recall, and only that call's goroutine uses it.
type recall struct {
	producer *Producer
	header   protocol.RecallRequest
	queue    rocketmq.Queue // a handle names only the topic and the broker
	id       string         // of the message

	answer        *remoting.Command // the latest one, or nil
	maybeRecalled bool              // an attempt that failed may have cancelled the message
}

// newRecall validates a handle. It allows white space around it, which files and forms often add.
func (p *Producer) newRecall(text string) (*recall, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, invalid("the recall handle is empty; only a message whose DeliverAt is still to come gets one, from a 5.x broker that has recall")
	}
	handle, err := protocol.ParseRecallHandle(text)
	if err != nil {
		return nil, invalid(fmt.Sprintf("%.40q is not a recall handle: %v", text, err))
	}
	ns := p.cluster.Namespace()
	if err := checkRecallHandle(handle, ns); err != nil {
		return nil, err
	}
	return &recall{
		producer: p,
		header:   protocol.RecallRequest{Group: p.group, Topic: handle.Topic, Handle: text, Broker: handle.Broker},
		queue:    rocketmq.Queue{Topic: ns.Strip(handle.Topic), Broker: handle.Broker},
		id:       handle.ID,
	}, nil
}

// checkRecallHandle refuses a handle that a producer in the namespace ns cannot use.
func checkRecallHandle(handle protocol.RecallHandle, ns protocol.Namespace) error {
	if err := protocol.CheckName("the recall handle's topic", handle.Topic, protocol.MaxTopicLength); err != nil {
		return err
	}
	switch {
	case handle.Broker == "":
		return invalid("the recall handle names no broker")
	case isCutShort(handle.ID):
		return invalid("the recall handle has lost its end; is the place where it was stored too short?")
	case protocol.IsRetryTopic(handle.Topic), strings.HasPrefix(handle.Topic, protocol.DeadLetterPrefix):
		return invalid(fmt.Sprintf("the recall handle is for %q, and retries and dead letters cannot be recalled", handle.Topic))
	case ns.Wrap(ns.Strip(handle.Topic)) != handle.Topic:
		return invalid(fmt.Sprintf("the recall handle is for the topic %q, which is not in Config.Namespace %q", handle.Topic, ns))
	}
	return nil
}

// isCutShort reports whether id is only the start of a message id. A handle ends with the id, and a broker takes any id.
// So a handle that has lost its end would succeed, and cancel nothing.
func isCutShort(id string) bool {
	const shortestID = 32 // every client writes at least so many hexadecimal digits
	return len(id) < shortestID && strings.Trim(id, "0123456789ABCDEF") == ""
}

// run makes attempts until one succeeds, or no other can.
func (r *recall) run(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := r.producer
	for attempt := 1; ; attempt++ {
		err := r.attempt(ctx)
		if err == nil || !mayRetryRecall(err) || attempt == p.opts.MaxAttempts || ctx.Err() != nil {
			return err
		}
		if stopCause := backoff.Sleep(ctx, backoff.Delay(2*attempt-1, firstRetryPause, maxRetryPause)); stopCause != nil {
			return fmt.Errorf("%w; the last attempt: %w", stopCause, err)
		}
		// The broker may have a new master. Its address may have come from another topic's route, so nothing else would ask.
		refreshCtx, cancel := context.WithTimeout(ctx, slowAnswer)
		_, _ = p.cluster.Refresh(refreshCtx, r.queue.Topic)
		cancel()
	}
}

// attempt asks the broker once.
func (r *recall) attempt(ctx context.Context) error {
	c := r.producer.cluster
	addr, err := c.Master(ctx, r.queue)
	if err != nil {
		return err
	}
	isV5, err := c.IsV5(ctx, addr)
	if err != nil {
		return err
	}
	if !isV5 {
		return fmt.Errorf("%w: recall needs a 5.x broker, and %s runs RocketMQ 4", rocketmq.ErrUnsupported, r.queue.Broker)
	}
	answer, err := c.Call(ctx, addr, protocol.NewCommand(protocol.ReqRecall, &r.header, nil))
	if answer != nil {
		r.answer = answer
	}
	if err != nil && mayHaveRecalled(err) {
		r.maybeRecalled = true
	}
	return explainRecallRefusal(err, r.queue.Broker)
}

// finalError returns the error for the caller, if run has returned err.
func (r *recall) finalError(err error) error {
	if err == nil {
		return nil
	}
	if r.producer.isStopped() && errors.Is(err, context.Canceled) {
		err = rocketmq.ErrClosed
	}
	if r.maybeRecalled {
		return cluster.Explain(errors.Join(rocketmq.ErrOutcomeUnknown, err), "producer: an attempt may have recalled the message: %v", err)
	}
	return err
}

// explainRecallRefusal gives a broker's refusal its meaning, which only the remark tells. It leaves other errors alone.
func explainRecallRefusal(err error, broker string) error {
	var refusal *rocketmq.BrokerError
	if !errors.As(err, &refusal) {
		return err
	}
	says := func(remark string) bool { return strings.Contains(refusal.Remark, remark) }
	switch {
	case says(protocol.RecallBadDeadline):
		return cluster.Explain(errors.Join(ErrTooLate, err), "%v", ErrTooLate)
	case says(protocol.RecallOff):
		return cluster.Explain(err, "%v: %s has recall turned off; set recallMessageEnable=true on the brokers", rocketmq.ErrUnsupported, broker)
	case says(protocol.RecallBadHandle), says(protocol.RecallOtherTopic):
		return fmt.Errorf("%w: %w", rocketmq.ErrInvalid, err)
	case refusal.Code == protocol.NotSupported:
		return cluster.Explain(err, "%v: the server at %s runs a release of RocketMQ that has no recall", rocketmq.ErrUnsupported, refusal.Addr)
	}
	return err
}

// mayRetryRecall reports whether another attempt may succeed where one has ended in err.
func mayRetryRecall(err error) bool {
	for _, final := range []error{ErrTooLate, rocketmq.ErrInvalid, rocketmq.ErrUnsupported, rocketmq.ErrDenied, rocketmq.ErrClosed} {
		if errors.Is(err, final) {
			return false
		}
	}
	return true
}

// mayHaveRecalled reports whether a broker may have carried out a recall that ended in err. A broker stores a recall as
// a message. But a replica's answer, which follows a send that was stored, here comes before anything is.
func mayHaveRecalled(err error) bool {
	code, _ := cluster.Code(err)
	return code != protocol.IllegalOperation && code != protocol.SlaveNotAvailable && cluster.MayHaveStored(err)
}
