package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

const (
	// masterID is the broker id of a master.
	masterID = 0
	// holdTime is how long a broker may hold a pull that finds nothing. It is short, because a 5.x broker tells of a
	// reset only when a pull ends.
	holdTime = 5 * time.Second
	// holdCheckPeriod is how often a broker looks for held pulls whose time is up, and so how late it may answer.
	holdCheckPeriod = 5 * time.Second
	// avoidFor is how long pulls stay with a replica that works, after its master has failed.
	avoidFor = 10 * time.Second
	// askMasterEvery is how often a queue that was sent to a replica pulls from the master, which alone tells of a reset.
	askMasterEvery = 2 * time.Second
)

// A Broker makes one queue's requests for a Fetcher. Pull may run on several goroutines at once.
// Only the Fetcher's own goroutine calls the other methods.
type Broker interface {
	// Addr chooses the address for the next pulls.
	Addr() string
	Pull(ctx context.Context, addr string, req Request) (*Response, error)
	// Answered notes that a pull has succeeded. It reports whether more pulls should go to the last Addr.
	Answered(resp *Response) (sameAddr bool)
	// Failed notes and reports that the pulls to the last Addr have failed, and repairs what it can.
	Failed(ctx context.Context, err error)
	// End asks for the offset that the queue's next message will get.
	End(ctx context.Context) (int64, error)
	// OffsetAt asks for the offset of the first message that was stored at t or later.
	OffsetAt(ctx context.Context, t time.Time) (int64, error)
	// TakeDoubt reports whether the queue may have lost messages since the last call: its master has changed or was
	// silent, or its topic was missing.
	TakeDoubt() bool
}

// A Request is one pull.
type Request struct {
	Offset int64
	Count  int
	Filter *filter.Filter
	// Hold lets the broker wait for a message if it has none.
	Hold bool
}

// A Response is the answer to a pull that did not fail.
type Response struct {
	protocol.PullResponse
	Code   int32
	Remark string
	Body   []byte
	// IsSample says that the pull asked for only one message, because an answer with more was too large.
	IsSample bool
}

// isReset tells the two reasons for PullOffsetMoved apart: an operator's reset on 5.x, or an offset out of range.
func (r *Response) isReset(asked int64) bool {
	inRange := r.MinOffset <= asked && asked <= r.MaxOffset
	return r.Code == protocol.PullOffsetMoved && (inRange || strings.Contains(r.Remark, "OFFSET_RESET"))
}

// A Resolver is an offset.Loader.
type Resolver interface {
	Resolve(ctx context.Context, q rocketmq.Queue, p rocketmq.Position) (int64, error)
}

// NewBroker returns the Broker that reads q from its master or a replica. It calls onSilence when a pull fails with
// no answer.
func NewBroker(env *part.Env, q rocketmq.Queue, resolver Resolver, onSilence func()) Broker {
	return &remoteBroker{env: env, queue: q, resolver: resolver, onSilence: onSilence}
}

type remoteBroker struct {
	env       *part.Env
	queue     rocketmq.Queue
	resolver  Resolver
	onSilence func()
	answers   answerSizes

	addr        string // the last one chosen
	suggestedID int64  // the master or replica that the broker's last answer suggested
	failing     bool
	hasAnswered bool
	avoid       string // the address that failed last
	failedAt    time.Time

	master         string // as the name servers listed it when addr was chosen; empty if they listed none
	masterAnswered time.Time
	doubt          bool
}

func (b *remoteBroker) Addr() string {
	if b.avoid != "" && !b.failing && time.Since(b.failedAt) > avoidFor {
		b.avoid = ""
	}
	broker := b.env.Cluster.BrokerFor(b.queue)
	if master := broker.Addrs[masterID]; master != b.master {
		b.master = master
		b.doubt = true
	}
	b.addr = b.choose(broker)
	return b.addr
}

// choose prefers the address that the broker suggests. After a failure it takes the next one.
func (b *remoteBroker) choose(broker *cluster.Broker) string {
	wanted := b.suggestedID
	if wanted != masterID && time.Since(b.masterAnswered) >= askMasterEvery {
		wanted = masterID
	}
	if addr := broker.Addrs[wanted]; addr != "" && b.avoid == "" {
		return addr
	}
	addrs := broker.ReadAddrs()
	if len(addrs) == 0 {
		return b.addr
	}
	next := slices.Index(addrs, b.avoid) + 1
	return addrs[next%len(addrs)]
}

func (b *remoteBroker) TakeDoubt() bool {
	doubt := b.doubt
	b.doubt = false
	return doubt
}

// Pull asks for a single message after an answer that was over MaxFrameBytes, because that one may still fit.
func (b *remoteBroker) Pull(ctx context.Context, addr string, req Request) (*Response, error) {
	if !b.answers.lastFailedWith(remoting.ErrFrameTooLarge) {
		req.Count = b.answers.countWithin(b.env.Cluster.Config().MaxFrameBytes/2, req.Count)
		resp, err := b.pull(ctx, addr, req)
		if req.Count == 1 || !errors.Is(err, remoting.ErrFrameTooLarge) {
			return resp, err
		}
	}
	req.Count = 1
	resp, err := b.pull(ctx, addr, req)
	if err == nil {
		resp.IsSample = true
	}
	return resp, err
}

// pull makes one request, and notes the size of its answer.
func (b *remoteBroker) pull(ctx context.Context, addr string, req Request) (*Response, error) {
	resp, err := b.request(ctx, addr, req)
	switch {
	case err == nil:
		b.answers.noteAnswer(len(resp.Body), resp.NextOffset-req.Offset)
	case ctx.Err() == nil:
		b.answers.noteFailure(err)
	}
	return resp, err
}

func (b *remoteBroker) request(ctx context.Context, addr string, req Request) (*Response, error) {
	h := protocol.PullRequest{QueueRequest: b.env.Cluster.QueueRequest(b.queue), Group: b.env.WireGroup()}
	if err := req.Filter.CheckWith(ctx, b.env, h.Broker, addr); err != nil {
		return nil, err
	}
	h.Offset = req.Offset
	h.MaxMessages = int32(req.Count)
	// The filter goes with every pull, because the broker keeps only one for the group: that of the last heartbeat.
	h.SysFlag = protocol.PullSubscription
	h.SubVersion = req.Filter.Wire.Version
	h.Expression = req.Filter.Wire.Expression
	h.ExpressionType = req.Filter.Wire.Type
	pull := cluster.Pull{Queue: b.queue, Timeout: b.env.RequestTimeout(), FollowsSilence: b.answers.lastFailedWith(cluster.ErrNoAnswer)}
	if req.Hold {
		h.SysFlag |= protocol.PullSuspend
		h.SuspendMillis = holdTime.Milliseconds()
		pull.Timeout += holdTime + holdCheckPeriod
	} else {
		pull.ExpectedBytes = b.answers.expected(req.Count)
	}
	pull.Request = protocol.NewCommand(protocol.ReqPull, &h, nil)

	answer, err := b.env.Cluster.FollowMoves(ctx, b.queue, addr, func(addr string) (*remoting.Command, error) {
		return b.env.Cluster.Pull(ctx, addr, pull)
	})
	if err != nil && !protocol.IsEmptyPull(answer) {
		return nil, b.explain(err)
	}
	resp := &Response{Code: answer.Code, Remark: answer.Remark, Body: answer.Body}
	if err := protocol.DecodeFields(answer.Fields, &resp.PullResponse); err != nil {
		return nil, err
	}
	if resp.NextOffset < 0 {
		return nil, fmt.Errorf("the broker's next offset is %d", resp.NextOffset)
	}
	if b.isPastLogicalEnd(addr, req, resp) {
		resp.Code = protocol.PullOffsetMoved
	}
	return resp, nil
}

// isPastLogicalEnd reports whether a leader has answered "nothing new" for an offset out of range. It does so for a
// logical queue with one segment. To wait at that offset would skip every message before it.
func (b *remoteBroker) isPastLogicalEnd(addr string, req Request, resp *Response) bool {
	if resp.Code != protocol.PullNotFound || !protocol.IsLogical(b.queue) {
		return false
	}
	return req.Offset > resp.MaxOffset && resp.NextOffset < req.Offset && addr == b.env.Cluster.BrokerFor(b.queue).Master
}

// explain words the refusals of a pull whose remarks name no cure.
func (b *remoteBroker) explain(err error) error {
	var refusal *rocketmq.BrokerError
	if !errors.As(err, &refusal) {
		return err
	}
	switch {
	case refusal.Code == protocol.GroupNotExist:
		return cluster.ExplainMissingGroup(err, b.env.Group)
	case refusal.Code == protocol.TopicNotExist:
		return cluster.Explain(err, "%v: the broker at %s does not have it; create the topic again, or unsubscribe", rocketmq.ErrTopicNotFound, refusal.Addr)
	case strings.Contains(refusal.Remark, "pull consumer is rejected") && b.env.Cluster.IsPullConsumer():
		return cluster.ExplainRejectedPull(err)
	default:
		return err
	}
}

func (b *remoteBroker) Answered(resp *Response) (sameAddr bool) {
	if b.failing || !b.hasAnswered { // a first answer may end the fault of an earlier queue on this broker
		b.env.Faults.Clear(b.queue, fault.OpPull)
	}
	b.hasAnswered = true
	b.failing = false
	if !protocol.IsLogical(b.queue) { // its answer may come from another broker, whose replicas are not the leader's
		b.suggestedID = resp.SuggestedBroker
	}
	if b.addr == b.master {
		b.masterAnswered = time.Now()
	}
	return b.choose(b.env.Cluster.BrokerFor(b.queue)) == b.addr
}

func (b *remoteBroker) Failed(ctx context.Context, err error) {
	b.failing = true
	b.avoid = b.addr
	b.failedAt = time.Now()
	b.env.Cluster.Observe(b.queue.Topic, err)
	b.env.Faults.Fail(fault.OpPull, b.queue, err)

	if errors.Is(err, remoting.ErrFrameTooLarge) {
		return // the broker has answered
	}
	code, answered := cluster.Code(err)
	if !answered {
		b.doubt = true
		b.onSilence()
		return
	}
	switch code {
	case protocol.TopicNotExist:
		b.doubt = true
	case protocol.SubscriptionNotExist, protocol.SubscriptionNotLatest, protocol.FilterDataNotExist, protocol.FilterDataNotLatest:
		_ = b.env.Cluster.HeartbeatTo(ctx, b.addr) // the next pull shows whether this helped
	}
}

func (b *remoteBroker) End(ctx context.Context) (int64, error) {
	return b.env.Cluster.MaxOffset(ctx, b.queue)
}

func (b *remoteBroker) OffsetAt(ctx context.Context, t time.Time) (int64, error) {
	return b.resolver.Resolve(ctx, b.queue, rocketmq.AtTime(t))
}
