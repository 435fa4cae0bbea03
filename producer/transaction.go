package producer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// TxState is what became of a local transaction.
type TxState int

// The states. An unknown one is settled by a later check.
const (
	TxUnknown TxState = iota
	TxCommit
	TxRollback
)

// String returns "unknown", "commit" or "rollback".
func (s TxState) String() string {
	switch s {
	case TxCommit:
		return "commit"
	case TxRollback:
		return "rollback"
	default:
		return "unknown"
	}
}

func (s TxState) wire() int32 {
	return [...]int32{TxCommit: protocol.FlagTxCommit, TxRollback: protocol.FlagTxRollback}[s]
}

// A TxError says that the local transaction did not commit. With TxUnknown it matches rocketmq.ErrOutcomeUnknown,
// since a check may yet commit the message.
type TxError struct {
	State TxState
	Err   error // what the local function returned, or its panic; may be nil
}

func (e *TxError) Error() string {
	text := "producer: the local transaction ended as " + e.State.String()
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

func (e *TxError) Unwrap() error { return e.Err }

// Is reports whether target is rocketmq.ErrOutcomeUnknown and the state is unknown.
func (e *TxError) Is(target error) bool {
	return e.State == TxUnknown && target == rocketmq.ErrOutcomeUnknown
}

// SendTransaction stores msg hidden, runs local, and then has the broker deliver or drop the message as local says.
// It needs Options.Group, Topics and CheckTransaction, and refuses a delay.
//
// It returns nil exactly when local said TxCommit, and a *TxError when it said anything else or panicked. With any
// other error local has not run; if that matches rocketmq.ErrOutcomeUnknown, a check may come, and should roll back.
//
// The decision is sent once, even if ctx has ended. If that fails, OnError hears of it and a check settles the message.
func (p *Producer) SendTransaction(ctx context.Context, msg *rocketmq.Message, local func(context.Context, Result) (TxState, error)) (Result, error) {
	switch {
	case local == nil:
		return Result{}, invalid("the local function is nil")
	case p.opts.CheckTransaction == nil:
		return Result{}, invalid("transactions need Options.Group, Topics and CheckTransaction")
	}
	whole, err := p.transactions.enter()
	if err != nil {
		return Result{}, err
	}
	defer whole.leave()
	half, err := p.sends.enter()
	if err != nil {
		return Result{}, err
	}

	s := p.newPending(ctx, ModeTransaction, time.Now())
	if err = p.prepare(ctx, s, msg, p.halfProperties()); err == nil {
		p.cluster.Watch(msg.Topic)
		p.checks.running.Store(s.res.ID, nil)
		defer p.checks.running.Delete(s.res.ID)
	}
	res, err := p.await(ctx, s, err)
	half.leave() // local may call Flush

	switch {
	case err == nil:
		state, cause := decide("the local transaction", func() (TxState, error) { return local(ctx, res) })
		p.endOwn(ctx, msg, res, state)
		if state != TxCommit {
			err = &TxError{state, cause}
		} else if cause != nil {
			p.cluster.Report(&rocketmq.OpError{Op: "local transaction", Queue: res.Queue, Err: cause})
		}
	case errors.Is(err, rocketmq.ErrNotDurable):
		p.endOwn(ctx, msg, res, TxRollback)
	}
	return p.conclude(s, res, err)
}

func (p *Producer) halfProperties() []byte {
	props := protocol.AppendProperty(nil, protocol.PropHalf, "true")
	props = protocol.AppendProperty(props, protocol.PropProducerGroup, p.group)
	if p.opts.CheckAfter > 0 {
		seconds := int64((p.opts.CheckAfter-1)/time.Second) + 1
		props = protocol.AppendProperty(props, protocol.PropCheckAfter, strconv.FormatInt(seconds, 10))
	}
	return props
}

// decide runs the user's function. A panic, or a state that does not exist, is unknown.
func decide(name string, f func() (TxState, error)) (state TxState, err error) {
	err = safe.Call(name, func() (err error) {
		state, err = f()
		return err
	})
	if state < TxUnknown || state > TxRollback {
		return TxUnknown, errors.Join(invalid(fmt.Sprintf("%s returned TxState(%d)", name, int(state))), err)
	}
	return state, err
}

// A decision is the end of one transaction, and where to send it.
type decision struct {
	protocol.Half
	addr      string
	msg       *rocketmq.Message
	state     TxState
	fromCheck bool
}

func (p *Producer) endOwn(ctx context.Context, msg *rocketmq.Message, res Result, state TxState) {
	ctx = withValues{p.life, ctx}
	d := decision{Half: protocol.Half{QueueOffset: res.Offset, ID: res.ID, TransactionID: res.ID, Broker: res.Queue.Broker}, msg: msg, state: state}
	var err error
	if _, d.LogOffset, err = protocol.ParseOffsetID(res.offsetID); err == nil {
		if d.addr, err = p.cluster.Master(ctx, res.Queue); err == nil {
			err = p.end(ctx, d)
		}
	}
	if err != nil {
		err = fmt.Errorf("the %v of message %s is left to a check: %w", state, res.ID, err)
		p.cluster.Report(&rocketmq.OpError{Op: "end transaction", Queue: res.Queue, Err: err})
	}
}

// end sends a decision once, since a broker that gets a commit twice delivers twice.
func (p *Producer) end(ctx context.Context, d decision) error {
	p.traceEnd(d)
	h := protocol.EndTransactionRequest{Half: d.Half, Group: p.group, Decision: d.state.wire(), FromCheck: d.fromCheck}
	h.Topic = p.cluster.Namespace().Wrap(d.msg.Topic)
	req := protocol.NewCommand(protocol.ReqEndTransaction, &h, nil)
	if d.state == TxUnknown { // never answered, and losing it changes nothing
		_ = p.cluster.Oneway(ctx, d.addr, req)
		return nil
	}
	_, err := p.cluster.Call(ctx, d.addr, req)
	return err
}
