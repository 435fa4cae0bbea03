package producer

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// joinTimeout is how long a request waits to be known to the brokers that its reply could pass through.
const joinTimeout = time.Second

// replies is the state of requests that wait.
type replies struct {
	awaited sync.Map // correlation id to chan *protocol.Pulled

	mu      sync.Mutex // held while the brokers are listed
	brokers []*cluster.Broker
	listed  time.Time
}

// Request sends msg and waits for a consumer of it to call Reply, or to do the same in Java. It waits until ctx ends,
// or for SendTimeout if ctx has no deadline. An error after the message was stored matches rocketmq.ErrOutcomeUnknown.
func (p *Producer) Request(ctx context.Context, msg *rocketmq.Message) (*rocketmq.Received, error) {
	gen, err := p.sends.enter()
	if err != nil {
		return nil, err
	}
	s := p.newPending(ctx, ModeRequest, time.Now())
	ctx, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()

	id, arrived := rand.Text(), make(chan *protocol.Pulled, 1)
	p.replies.awaited.Store(id, arrived)
	defer p.replies.awaited.Delete(id)
	ttl := strconv.FormatInt(max(time.Until(s.deadline).Milliseconds(), 1), 10)
	if err = p.prepare(ctx, s, msg, correlation(id, p.cluster.ID(), ttl)); err == nil {
		p.joinReplyBrokers(ctx, msg.Topic)
	}
	res, err := p.await(ctx, s, err)
	gen.leave()

	var reply *rocketmq.Received
	if res.offsetID != "" {
		if reply, err = p.awaitReply(ctx, arrived); err != nil {
			err = fmt.Errorf("%w: it is, but there is no reply: %w", rocketmq.ErrOutcomeUnknown, err)
		}
	}
	_, err = p.conclude(s, res, err)
	return reply, err
}

func (p *Producer) awaitReply(ctx context.Context, arrived <-chan *protocol.Pulled) (*rocketmq.Received, error) {
	select {
	case reply := <-arrived:
		if err := reply.Unpack(p.cluster.MaxBodyBytes()); err != nil {
			return nil, err
		}
		return &reply.Received, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.life.Done():
		return nil, rocketmq.ErrClosed
	}
}

// joinReplyBrokers connects to every master of the topic's cluster, since Java sends a reply through any of them.
// It is best effort: this library replies through the broker that stored the request.
func (p *Producer) joinReplyBrokers(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	r := &p.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	var wait time.Duration // a broker that is down delays only the request that lists the brokers
	if time.Since(r.listed) > p.cluster.Config().RouteRefresh {
		if brokers, err := p.cluster.AllBrokers(ctx); err == nil {
			r.brokers = brokers
		}
		r.listed, wait = time.Now(), joinTimeout
	}
	clusters := map[string]bool{}
	for _, b := range p.cluster.Cached(topic).Brokers {
		clusters[b.Cluster] = true
	}
	for _, b := range r.brokers {
		if clusters[b.Cluster] && b.Master != "" {
			_, _ = p.cluster.Connect(ctx, b.Master, wait)
		}
	}
}

// Reply answers a message that was sent by Request. The reply's Topic and Target are ignored. It returns once the
// requester has the reply, and fails if the requester is gone.
func (p *Producer) Reply(ctx context.Context, request *rocketmq.Received, reply *rocketmq.Message) error {
	if request == nil || reply == nil {
		return invalid("the request or the reply is nil")
	}
	id, to := request.System.Get(protocol.PropCorrelationID), request.System.Get(protocol.PropReplyTo)
	if id == "" || to == "" {
		return invalid("message " + request.ID + " was not sent as a request")
	}
	// The requester is sure to be connected to the broker that it sent to.
	if _, err := p.cluster.Master(ctx, request.Queue); err != nil {
		return err
	}
	msg := *reply
	msg.Topic = p.cluster.Broker(request.Queue.Broker).Cluster + protocol.ReplyTopicSuffix
	msg.Target = rocketmq.Queue{Topic: msg.Topic, Broker: request.Queue.Broker}
	system := protocol.AppendProperty(correlation(id, to, request.System.Get(protocol.PropTTL)), protocol.PropMessageType, "reply")
	_, err := p.send(ctx, ModeReply, &msg, system)
	return err
}

func correlation(id, client, ttl string) []byte {
	props := protocol.AppendProperty(nil, protocol.PropCorrelationID, id)
	return protocol.AppendProperty(protocol.AppendProperty(props, protocol.PropReplyTo, client), protocol.PropTTL, ttl)
}

// serveReply runs on the connection's reader. A late or second reply is dropped.
func (p *Producer) serveReply(req *cluster.Request) {
	var h protocol.PushReplyRequest
	if err := protocol.DecodeFields(req.Fields, &h); err != nil {
		req.Reply(&remoting.Command{Code: protocol.SystemError, Remark: err.Error()})
		return
	}
	req.Reply(&remoting.Command{Code: protocol.Success})
	id := rocketmq.SystemProperties(h.Properties).Get(protocol.PropCorrelationID)
	if arrived, ok := p.replies.awaited.LoadAndDelete(id); ok {
		arrived.(chan *protocol.Pulled) <- protocol.FromRecord(&protocol.Record{
			Topic: []byte(h.Topic), QueueID: h.QueueID, Flag: h.Flag, SysFlag: h.SysFlag, Properties: []byte(h.Properties), Body: req.Body,
			BornTime: h.BornTime, BornHost: javaHost(h.BornHost), StoreTime: h.StoreTime, StoreHost: javaHost(h.StoreHost),
		}, p.cluster.Namespace(), p.cluster.BrokerAt(req.Addr))
	}
}

// javaHost reads Java's name/ip:port. The address is only informative, so an unreadable one is left zero.
func javaHost(text string) netip.AddrPort {
	host, _ := netip.ParseAddrPort(text[strings.IndexByte(text, '/')+1:])
	return host
}
