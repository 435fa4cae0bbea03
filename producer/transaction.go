package producer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/safe"
)

// TxState says how a local transaction ended.
type TxState int

// These are the states of a local transaction. After TxUnknown, the broker asks again with a transaction check.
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

// sysFlag returns the value that stands for s on the wire.
func (s TxState) sysFlag() int32 {
	switch s {
	case TxCommit:
		return protocol.FlagTxCommit
	case TxRollback:
		return protocol.FlagTxRollback
	default:
		return 0
	}
}

// A TxError says that the local function of SendTransaction did not return TxCommit. If its State is TxUnknown, it
// matches rocketmq.ErrOutcomeUnknown, because a transaction check may still commit the message.
type TxError struct {
	State TxState
	Err   error // what the local function returned, or its panic; may be nil
}

// Error gives the state, and the text of Err.
func (e *TxError) Error() string {
	text := "producer: the local transaction ended as " + e.State.String()
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Unwrap returns Err.
func (e *TxError) Unwrap() error { return e.Err }

// Is reports whether target is rocketmq.ErrOutcomeUnknown and the state is unknown.
func (e *TxError) Is(target error) bool {
	return e.State == TxUnknown && target == rocketmq.ErrOutcomeUnknown
}

// SendTransaction stores msg as a half message, which consumers do not see, and runs local. Then it tells the broker to
// deliver the message or to drop it, as local has decided. It needs Options.Group, Topics and CheckTransaction, and
// refuses a delayed message.
//
// It returns nil exactly when local returned TxCommit, even if local also returned an error. It returns a *TxError when
// local returned anything else, or panicked. With any other error, local has not run. If such an error matches
// rocketmq.ErrOutcomeUnknown, a check may come for the message, and should roll it back.
//
// The decision is sent once, even if ctx has ended. If that fails, the error goes to OnError, and a check decides.
//
// local runs on the caller's goroutine. It may call any method but Close, which would wait for it.
func (p *Producer) SendTransaction(ctx context.Context, msg *rocketmq.Message, local func(context.Context, Result) (TxState, error)) (Result, error) {
	switch {
	case local == nil:
		return Result{}, invalid("the local function is nil")
	case p.opts.CheckTransaction == nil:
		return Result{}, invalid("transactions need Options.Group, Topics and CheckTransaction")
	}
	transactionGen, err := p.transactions.enter()
	if err != nil {
		return Result{}, err
	}
	defer transactionGen.leave()
	sendGen, err := p.sends.enter()
	if err != nil {
		return Result{}, err
	}

	m := p.newPending(ctx, ModeTransaction, time.Now())
	defer m.recycle()
	leaveSends := sync.OnceFunc(sendGen.leave)
	defer leaveSends()
	if err := p.prepare(ctx, m, msg, p.halfMessageProperties()); err != nil {
		p.reject(m, err)
	} else {
		p.cluster.KeepConnected(msg.Topic) // so that checks can reach this producer
		p.checker.beginDeciding(m.result.ID)
		defer p.checker.endDeciding(m.result.ID)
		p.sendAndWait(ctx, m)
	}
	leaveSends() // before local runs, because local may call Flush

	err = m.err
	defer func() { p.notifyObservers(m, m.result, err) }()
	switch {
	case err == nil:
		err = &TxError{State: TxUnknown, Err: &safe.Exit{In: localName}} // for the observers, if local ends the goroutine
		err = p.runLocalTransaction(ctx, msg, m.result, local)
	case errors.Is(err, rocketmq.ErrNotDurable):
		// The half message is stored, but local will not run.
		p.endTransaction(ctx, msg, m.result, TxRollback)
	}
	return m.result, err
}

// localName is what errors call the local function of SendTransaction.
const localName = "the local transaction"

func (p *Producer) halfMessageProperties() []byte {
	props := protocol.AppendProperty(nil, protocol.PropHalf, "true")
	props = protocol.AppendProperty(props, protocol.PropProducerGroup, p.group)
	if p.opts.CheckAfter > 0 {
		seconds := int64((p.opts.CheckAfter-1)/time.Second) + 1 // rounded up
		props = protocol.AppendProperty(props, protocol.PropCheckAfter, strconv.FormatInt(seconds, 10))
	}
	return props
}

// runLocalTransaction runs local for a stored half message, and sends its decision. It returns a *TxError unless the
// decision is TxCommit.
func (p *Producer) runLocalTransaction(ctx context.Context, msg *rocketmq.Message, half Result, local func(context.Context, Result) (TxState, error)) error {
	state, err := decideSafely(safe.Call, localName, func() (TxState, error) { return local(ctx, half) })
	p.endTransaction(ctx, msg, half, state)
	if state != TxCommit {
		return &TxError{State: state, Err: err}
	}
	if err != nil { // the message is committed, so the caller must get nil
		p.cluster.Report(&rocketmq.OpError{Op: "local transaction", Queue: half.Queue, Err: err})
	}
	return nil
}

// decideSafely runs a function of the user that decides a transaction, by way of call. If it does not return, or
// returns a state that does not exist, the state is TxUnknown.
func decideSafely(call func(name string, f func() error) error, name string, decide func() (TxState, error)) (state TxState, err error) {
	err = call(name, func() (err error) {
		state, err = decide()
		return err
	})
	if state < TxUnknown || state > TxRollback {
		badState := invalid(fmt.Sprintf("%s returned TxState(%d)", name, int(state)))
		return TxUnknown, errors.Join(badState, err)
	}
	return state, err
}

// A decision is how one transaction ends, with all that is needed to tell the broker.
type decision struct {
	state      TxState
	half       protocol.Half // identifies the half message
	msg        *rocketmq.Message
	brokerAddr string
	fromCheck  bool // it answers a transaction check
}

// endTransaction sends the decision for a half message that this producer has just stored. It does so even if ctx has
// ended. A failure goes to OnError.
func (p *Producer) endTransaction(ctx context.Context, msg *rocketmq.Message, half Result, state TxState) {
	ctx = withValues{p.lifetime, ctx}
	d, err := p.newDecision(ctx, msg, half, state)
	if err == nil {
		err = p.sendDecision(ctx, d)
	}
	if err != nil {
		err = fmt.Errorf("the %v of message %s is left to a check: %w", state, half.ID, err)
		p.cluster.Report(&rocketmq.OpError{Op: "end transaction", Queue: half.Queue, Err: err})
	}
}

func (p *Producer) newDecision(ctx context.Context, msg *rocketmq.Message, half Result, state TxState) (decision, error) {
	_, logOffset, err := protocol.ParseOffsetID(half.OffsetID())
	if err != nil {
		return decision{}, err
	}
	addr, err := p.cluster.Master(ctx, half.Queue)
	if err != nil {
		return decision{}, err
	}
	return decision{
		state: state,
		half: protocol.Half{
			QueueOffset:   half.Offset,
			LogOffset:     logOffset,
			ID:            half.ID,
			TransactionID: half.ID,
			Broker:        p.cluster.BrokerFor(half.Queue).Name,
		},
		msg:        msg,
		brokerAddr: addr,
	}, nil
}

// sendDecision sends d to the broker. It never retries, because a broker that gets a commit twice delivers twice.
func (p *Producer) sendDecision(ctx context.Context, d decision) error {
	p.traceDecision(d)
	h := protocol.EndTransactionRequest{Half: d.half, Group: p.group, Decision: d.state.sysFlag(), FromCheck: d.fromCheck}
	h.Topic = p.cluster.Namespace().Wrap(d.msg.Topic)
	req := protocol.NewCommand(protocol.ReqEndTransaction, &h, nil)
	if d.state == TxUnknown {
		// A broker never answers this decision, and nothing changes if it is lost.
		_ = p.cluster.Oneway(ctx, d.brokerAddr, req)
		return nil
	}
	_, err := p.cluster.Call(ctx, d.brokerAddr, req)
	return err
}
