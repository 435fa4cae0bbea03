package producer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/trace"
)

// Locks in this package: each mutex is taken only by the methods of its own type. A method whose name ends in Locked
// needs its caller to hold the mutex. A type that is guarded by the mutex of another type says so in its comment. No
// other method needs a lock.

const (
	// anonymousGroup is the group name that the Java client gives to a producer with no group.
	anonymousGroup = "CLIENT_INNER_PRODUCER"
	// closeGrace is how long Close still waits for callbacks after its context has ended.
	closeGrace = 250 * time.Millisecond
	// maxHeaderBytes is more than the header of a batch request takes, even signed and with the longest names.
	maxHeaderBytes = 4096
)

// A Producer sends messages. It is safe for concurrent use, and works best when a program shares one.
type Producer struct {
	opts          Options
	group         string // with its namespace
	maxBatchBytes int    // the largest body of a batch request
	cluster       *cluster.Client
	provider      rocketmq.CredentialsProvider // nil if every request is signed alike
	tracer        *trace.Tracer                // nil if tracing is off
	ids           *protocol.IDSource

	lifetime    context.Context // ends when Close has flushed, or has given up
	endLifetime context.CancelFunc
	workers     sync.WaitGroup // the goroutines that run requests

	sends        tracker // each send and each recall, until it has returned or its callback has
	transactions tracker // each transaction and each check, until its decision is sent

	accumulators    accumulatorTable
	budget          *budget
	compressor      protocol.Compressor
	aside           asideLimit
	waiters         waiterPool
	callbacks       callbackQueue
	avoidList       avoidList
	failedBrokers   failedBrokers
	traceSettings   traceSettingsTable
	cleanupPolicies cleanupPolicyTable
	checker         *checker
	replies         replyTable
	replyBrokers    *replyBrokers
	counters        counters
}

// counters are the live values of Stats.
type counters struct {
	sent, failed, retries, requests atomic.Int64
	// dropped counts the messages that Close has failed and not yet logged. Those that may be stored are also in maybeStored.
	dropped, maybeStored atomic.Int64
}

// New checks its arguments and returns a producer. It does not wait for the cluster. It begins to connect only to the
// brokers of Options.Topics.
func New(cfg rocketmq.Config, opts Options) (*Producer, error) {
	p := &Producer{ids: protocol.NewIDSource(cluster.LocalIP()), provider: variableProvider(cfg.Credentials)}
	var err error
	p.cluster, err = cluster.New(cfg, cluster.Options{
		Groups:         p.heartbeatGroups,
		Serve:          p.serve,
		OnForget:       p.forgetTopics,
		KeepPinned:     true,
		MoveKeysAfter:  opts.MoveKeysAfter,
		KeepSendHealth: true,
		OnError:        opts.OnError,
	})
	if err != nil {
		return nil, err
	}
	ns := p.cluster.Namespace()
	p.opts, err = opts.complete(ns)
	if err != nil {
		return nil, err
	}
	p.tracer, err = trace.New(cfg, p.cluster)
	if err != nil {
		return nil, err
	}
	p.group = ns.Wrap(cmp.Or(opts.Group, anonymousGroup))
	p.maxBatchBytes = min(p.opts.MaxMessageBytes, p.cluster.Config().MaxFrameBytes-maxHeaderBytes)
	p.lifetime, p.endLifetime = context.WithCancel(context.Background())
	p.accumulators.producer = p
	p.budget = newBudget(p.opts.MaxBufferedBytes)
	p.aside = newAsideLimit()
	p.failedBrokers.memory = 2*p.cluster.Config().RequestTimeout + maxRetryPause // more than lies between two failed attempts
	p.callbacks.run = p.runCallback
	p.checker = newChecker(p)
	p.replyBrokers = newReplyBrokers(p.cluster)
	for _, topic := range opts.Topics {
		p.cluster.Watch(topic)
	}
	return p, nil
}

// forgetTopics drops what the producer holds for the topics that the cluster client has forgotten.
func (p *Producer) forgetTopics(topics map[*cluster.TopicUse]bool) {
	p.accumulators.forget(topics)
	p.cleanupPolicies.forget(topics)
}

// heartbeatGroups returns the group that heartbeats announce.
//
// A broker sends each transaction check to one member of the group, and gives up after a few checks. So a producer that
// cannot answer checks stays out of its group. It joins the anonymous group instead, because a broker forwards replies
// only to a member of some group.
func (p *Producer) heartbeatGroups() protocol.Heartbeat {
	group := p.group
	if p.opts.CheckTransaction == nil {
		group = p.cluster.Namespace().Wrap(anonymousGroup)
	}
	return protocol.Heartbeat{Producers: []protocol.ProducerData{{Group: group}}}
}

// serve takes a request from a broker, and reports whether a producer serves that kind. It runs on the goroutine that
// reads the connection, so it must not block.
func (p *Producer) serve(req *cluster.Request) bool {
	switch req.Code {
	case protocol.ReqCheckTransaction:
		p.checker.serve(req)
	case protocol.ReqPushReply:
		p.serveReply(req)
	default:
		return false
	}
	return true
}

// Queues returns the queues of a topic that a Selector chooses from. The topic must exist.
func (p *Producer) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	if p.isStopped() {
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

// Ping checks that a name server answers, and that a broker answers and accepts the credentials.
func (p *Producer) Ping(ctx context.Context) error { return p.cluster.Ping(ctx) }

// Stats are a producer's counts since it was made.
type Stats struct {
	Sent     int64 // messages stored, or written one-way
	Failed   int64 // messages whose send ended in an error
	Retries  int64 // attempts after the first attempt of a message
	Requests int64 // send requests, each with one message or many
	// BufferedBytes is how much of MaxBufferedBytes is in use.
	BufferedBytes int64
}

// Stats returns the current counts.
func (p *Producer) Stats() Stats {
	return Stats{
		Sent:          p.counters.sent.Load(),
		Failed:        p.counters.failed.Load(),
		Retries:       p.counters.retries.Load(),
		Requests:      p.counters.requests.Load(),
		BufferedBytes: p.budget.used.Load(),
	}
}

// Flush waits until every send that began before it has succeeded or failed, and its callback has returned. It also
// waits for the calls of Recall that began before it.
//
// So a callback, an Interceptor or a Selector that calls Flush waits for itself, until ctx ends. Flush logs a warning if
// it has waited 10 to 20 s for such a function.
func (p *Producer) Flush(ctx context.Context) error {
	stopWatching := p.warnIfStuck("Flush")
	defer stopWatching()
	return p.sends.wait(ctx)
}

// Close refuses new sends, waits for the accepted sends and the running transactions, and frees the producer.
//
// If ctx ends first, the remaining sends fail with rocketmq.ErrClosed. Close then still frees everything, logs how many
// messages it has dropped, and returns the context's error. The context of signal.NotifyContext has already ended when
// a program shuts down, so do not pass that one. Write this instead:
//
//	defer p.Close(context.WithoutCancel(ctx))
//
// That waits for each send until its deadline, which is Options.SendTimeout by default.
//
// Close also waits for your functions that the producer runs, such as callbacks. So if one of them calls Close, it
// blocks until ctx ends. It should start a goroutine for that. Close logs a warning if it has waited 10 to 20 s for
// such a function.
func (p *Producer) Close(ctx context.Context) error {
	stopWatching := p.warnIfStuck("Close")
	defer stopWatching()
	p.transactions.close()
	p.sends.close()
	p.checker.stop()
	sendsErr := p.sends.wait(ctx)
	transactionsErr := p.transactions.wait(ctx)

	p.endLifetime()
	for _, a := range p.accumulators.all() {
		a.close()
	}
	p.workers.Wait()
	p.aside.wait()
	tracerErr := p.tracer.Close(ctx)
	clusterErr := p.cluster.Close(ctx)

	// If ctx ended, some sends have failed just now. Give their callbacks a short time, because one may be stuck. The
	// error does not matter: this wait can fail only if the first one did.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeGrace)
	defer cancel()
	_ = p.sends.wait(grace)
	p.logDropped()
	return cmp.Or(sendsErr, transactionsErr, tracerErr, clusterErr)
}

// countFailure counts a message that has failed in an accumulator.
func (p *Producer) countFailure(err error) {
	p.counters.failed.Add(1)
	if !p.isStopped() {
		return
	}
	if errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		p.counters.maybeStored.Add(1)
	}
	p.counters.dropped.Add(1)
}

// logDropped goes to the logger even if there is an OnError, because a deferred Close has nobody to read its error.
func (p *Producer) logDropped() {
	dropped := p.counters.dropped.Swap(0)
	if dropped > 0 {
		p.cluster.Log(slog.LevelError, "Close dropped messages, because its context ended before they were stored; pass it context.WithoutCancel(ctx)",
			"count", dropped, "may_be_stored", p.counters.maybeStored.Swap(0))
	}
}

// isStopped reports whether Close has stopped waiting for sends. No request starts after that.
func (p *Producer) isStopped() bool { return p.lifetime.Err() != nil }
