package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	concurrentChecks = 16
	// Checks that wait their turn may hold checkRoom bytes, each costing its message and a goroutine.
	checkRoom     = 64 << 20
	checkOverhead = 4 << 10
)

// checks is the state of answering brokers' transaction checks.
type checks struct {
	ctx         context.Context // ends when Close begins: the broker will ask another producer
	cancel      context.CancelFunc
	room, turns *semaphore.Weighted
	running     sync.Map // ids of transactions that are being decided here
}

func newChecks(life context.Context) *checks {
	c := &checks{room: semaphore.NewWeighted(checkRoom), turns: semaphore.NewWeighted(concurrentChecks)}
	c.ctx, c.cancel = context.WithCancel(life)
	return c
}

// serveCheck runs on the connection's reader. A check that is dropped comes again.
func (p *Producer) serveCheck(req *cluster.Request) {
	cost := min(int64(len(req.Body)+checkOverhead), checkRoom)
	if p.opts.CheckTransaction == nil || !p.checks.room.TryAcquire(cost) {
		return
	}
	gen, err := p.transactions.enter()
	if err != nil {
		return
	}
	go func() {
		defer gen.leave()
		defer p.checks.room.Release(cost)
		if p.checks.turns.Acquire(p.checks.ctx, 1) != nil {
			return
		}
		defer p.checks.turns.Release(1)
		if fault := p.answerCheck(req); fault.Err != nil && p.checks.ctx.Err() == nil {
			p.cluster.Report(&fault)
		}
	}()
}

func (p *Producer) answerCheck(req *cluster.Request) (fault rocketmq.OpError) {
	fault.Op = "check transaction"
	var (
		h   protocol.CheckTransactionRequest
		rec protocol.Record
	)
	_, err := rec.Decode(req.Body)
	if fault.Err = errors.Join(err, protocol.DecodeFields(req.Fields, &h)); fault.Err != nil {
		return fault
	}
	h.Broker = cmp.Or(h.Broker, p.cluster.BrokerAt(req.Addr))
	half := protocol.FromRecord(&rec, p.cluster.Namespace(), h.Broker)
	if fault.Queue, fault.Err = half.Queue, half.Unpack(p.cluster.MaxBodyBytes()); fault.Err != nil {
		fault.Message = &half.Received
		return fault
	}
	if half.System.Get(protocol.PropProducerGroup) != p.group {
		return fault
	}

	msg := half.Message // the user may keep and change half
	d := decision{Half: h.Half, addr: req.Addr, msg: &msg, fromCheck: true}
	d.ID, d.TransactionID = half.ID, cmp.Or(h.TransactionID, half.ID)
	if _, deciding := p.checks.running.LoadOrStore(d.ID, nil); !deciding {
		defer p.checks.running.Delete(d.ID)
		ctx, cancel := context.WithTimeout(p.checks.ctx, p.opts.SendTimeout)
		defer cancel()
		d.state, err = decide("CheckTransaction", func() (TxState, error) { return p.opts.CheckTransaction(ctx, &half.Received) })
	}
	if err = errors.Join(err, p.end(p.life, d)); err != nil {
		fault.Err = fmt.Errorf("message %s: %w", d.ID, err)
	}
	return fault
}
