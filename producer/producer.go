package producer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/trace"
)

const (
	// anonymousGroup is Java's name for a producer of no group.
	anonymousGroup = "CLIENT_INNER_PRODUCER"
	// closeGrace is how long a Close whose context has ended still waits for the callbacks of the sends that it failed.
	closeGrace = 250 * time.Millisecond
)

// A Producer sends messages. It is safe for concurrent use, and works best when a program shares one.
type Producer struct {
	opts          Options
	group         string // on the wire
	cluster       *cluster.Client
	tracer        *trace.Tracer
	ids           *protocol.IDSource
	maxBatchBytes int // of a batch request's body

	life    context.Context // ends once Close has flushed, or given up
	stop    context.CancelFunc
	workers sync.WaitGroup // the goroutines that make requests

	sends        tracker // messages, until their callbacks have run
	transactions tracker // transactions and checks, until their decisions are sent
	room         *budget
	callbacks    callbacks
	health       health
	checks       *checks
	replies      replies

	mu    sync.RWMutex
	lanes map[laneKey]*lane

	lastFree atomic.Pointer[lane] // saves looking it up again

	sent, failed, retries, requests atomic.Int64
}

// New returns a producer. It does not wait for the cluster, and connects only for Options.Topics.
func New(cfg rocketmq.Config, opts Options) (*Producer, error) {
	p := &Producer{lanes: map[laneKey]*lane{}, ids: protocol.NewIDSource(cluster.LocalIP())}
	var err error
	if p.cluster, err = cluster.New(cfg, cluster.Options{Groups: p.groups, Serve: p.serve, OnError: opts.OnError}); err != nil {
		return nil, err
	}
	ns := p.cluster.Namespace()
	if p.opts, err = opts.complete(ns); err != nil {
		return nil, err
	}
	if p.tracer, err = trace.New(cfg, p.cluster.Report); err != nil {
		return nil, err
	}
	p.group = ns.Wrap(cmp.Or(opts.Group, anonymousGroup))
	p.maxBatchBytes = min(p.opts.MaxMessageBytes, p.cluster.Config().MaxFrameBytes-headerRoom)
	p.life, p.stop = context.WithCancel(context.Background())
	p.room = newBudget(p.opts.MaxBufferedBytes)
	p.callbacks.run = p.callBack
	p.checks = newChecks(p.life)
	for _, topic := range opts.Topics {
		p.cluster.Watch(topic)
	}
	return p, nil
}

// groups is what heartbeats announce. A broker deals checks out among a group's connections and gives up after a few,
// so a producer that cannot answer them stays out. It must be in some group to be sent replies.
func (p *Producer) groups() protocol.Heartbeat {
	group := p.group
	if p.opts.CheckTransaction == nil {
		group = p.cluster.Namespace().Wrap(anonymousGroup)
	}
	return protocol.Heartbeat{Producers: []protocol.ProducerData{{Group: group}}}
}

func (p *Producer) serve(req *cluster.Request) bool {
	switch req.Code {
	case protocol.ReqCheckTransaction:
		p.serveCheck(req)
	case protocol.ReqPushReply:
		p.serveReply(req)
	default:
		return false
	}
	return true
}

// Queues returns the queues that a Selector would be given for a topic that exists.
func (p *Producer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if p.life.Err() != nil {
		return nil, rocketmq.ErrClosed
	}
	if err := p.cluster.Namespace().CheckTopic("topic", topic); err != nil {
		return nil, err
	}
	route, err := p.cluster.Refresh(ctx, topic)
	if err != nil {
		return nil, err
	}
	return slices.Clone(route.Pinned), nil
}

// Ping checks that a name server answers, and that a broker does and accepts the credentials.
func (p *Producer) Ping(ctx context.Context) error { return p.cluster.Ping(ctx) }

// Stats are a producer's counts since it was made.
type Stats struct {
	Sent     int64 // messages stored, or written one-way
	Failed   int64 // messages whose send ended in an error
	Retries  int64 // attempts beyond a message's first
	Requests int64 // send requests, each of one message or many
	// BufferedBytes is how much of MaxBufferedBytes is in use.
	BufferedBytes int64
}

// Stats returns the current counts.
func (p *Producer) Stats() Stats {
	return Stats{
		Sent: p.sent.Load(), Failed: p.failed.Load(), Retries: p.retries.Load(), Requests: p.requests.Load(),
		BufferedBytes: p.room.used.Load(),
	}
}

// Flush waits until every send that began before it has ended, well or not, and its callback has returned.
// A callback must therefore not call it.
func (p *Producer) Flush(ctx context.Context) error { return p.sends.wait(ctx) }

// Close refuses new sends, flushes, waits for running transactions, and frees the producer. If ctx ends first, what
// is left fails with rocketmq.ErrClosed, everything is freed all the same, and the context's error is returned.
// A callback must not call it.
func (p *Producer) Close(ctx context.Context) error {
	p.transactions.close()
	p.sends.close()
	p.checks.cancel()
	err := cmp.Or(p.sends.wait(ctx), p.transactions.wait(ctx))

	p.stop()
	p.mu.RLock()
	lanes := slices.Collect(maps.Values(p.lanes))
	p.mu.RUnlock()
	for _, l := range lanes {
		l.close()
	}
	p.workers.Wait()
	err = cmp.Or(err, p.tracer.Close(ctx), p.cluster.Close(ctx))

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeGrace)
	defer cancel()
	_ = p.sends.wait(grace) // a callback may be stuck, and the error is already the context's
	return err
}
