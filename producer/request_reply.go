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

// Request sends msg, and waits until a consumer replies. That consumer calls Reply, or uses the Java client. Request
// waits until ctx ends, or for SendTimeout if ctx has no deadline. If msg was stored but no reply arrived, the error
// matches rocketmq.ErrOutcomeUnknown.
func (p *Producer) Request(ctx context.Context, msg *rocketmq.Message) (*rocketmq.Received, error) {
	gen, err := p.sends.enter()
	if err != nil {
		return nil, err
	}
	leaveSends := sync.OnceFunc(gen.leave)
	defer leaveSends()
	m := p.newPending(ctx, ModeRequest, time.Now())
	defer m.recycle()
	ctx, cancel := context.WithDeadline(ctx, m.deadline)
	defer cancel()

	correlationID := rand.Text()
	arrived := p.replies.expect(correlationID)
	defer p.replies.forget(correlationID)
	ttlMillis := max(time.Until(m.deadline).Milliseconds(), 1)
	props := correlationProperties(correlationID, p.cluster.ID(), strconv.FormatInt(ttlMillis, 10))
	if err := p.prepare(ctx, m, msg, props); err != nil {
		p.reject(m, err)
	} else {
		p.replyBrokers.connect(ctx, msg.Topic)
		p.sendAndWait(ctx, m)
	}
	leaveSends() // Flush and Close wait for the send, but not for the reply

	var reply *rocketmq.Received
	err = m.err
	if m.result.isStored() {
		reply, err = p.waitForReply(ctx, arrived)
		if err != nil {
			err = fmt.Errorf("%w: it is, but there is no reply: %w", rocketmq.ErrOutcomeUnknown, err)
		}
	}
	p.notifyObservers(m, m.result, err)
	return reply, err
}

func (p *Producer) waitForReply(ctx context.Context, arrived <-chan *protocol.Pulled) (*rocketmq.Received, error) {
	select {
	case reply := <-arrived:
		if err := p.cluster.Unpack(reply); err != nil {
			return nil, err
		}
		return &reply.Received, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.lifetime.Done():
		return nil, rocketmq.ErrClosed
	}
}

// Reply answers a message that was sent by Request. It ignores the Topic and the Target of reply. It returns when the
// requester has the reply, and fails if the requester is gone.
func (p *Producer) Reply(ctx context.Context, request *rocketmq.Received, reply *rocketmq.Message) error {
	if request == nil || reply == nil {
		return invalid("the request or the reply is nil")
	}
	correlationID := request.System.Get(protocol.PropCorrelationID)
	requester := request.System.Get(protocol.PropReplyTo)
	if correlationID == "" || requester == "" {
		return invalid("message " + request.ID + " was not sent as a request")
	}
	// The reply goes through the broker that stored the request, because the requester is surely connected to that one.
	// Master fetches the route if this producer does not know that broker yet.
	if _, err := p.cluster.Master(ctx, request.Queue); err != nil {
		return err
	}
	broker := p.cluster.BrokerFor(request.Queue)
	msg := *reply
	msg.Topic = broker.Cluster + protocol.ReplyTopicSuffix
	msg.Target = rocketmq.Queue{Topic: msg.Topic, Broker: broker.Name}

	props := correlationProperties(correlationID, requester, request.System.Get(protocol.PropTTL))
	props = protocol.AppendProperty(props, protocol.PropMessageType, "reply")
	_, err := p.send(ctx, ModeReply, &msg, props)
	return err
}

// correlationProperties encodes the properties that a request and its reply both have. requester is a client id.
func correlationProperties(correlationID, requester, ttlMillis string) []byte {
	props := protocol.AppendProperty(nil, protocol.PropCorrelationID, correlationID)
	props = protocol.AppendProperty(props, protocol.PropReplyTo, requester)
	return protocol.AppendProperty(props, protocol.PropTTL, ttlMillis)
}

// serveReply takes a reply that a broker has forwarded. It drops a reply that is late, or is not the first. It runs on
// the goroutine that reads the connection, and never blocks.
func (p *Producer) serveReply(req *cluster.Request) {
	var h protocol.PushReplyRequest
	if err := protocol.DecodeFields(req.Fields, &h); err != nil {
		req.Reply(&remoting.Command{Code: protocol.SystemError, Remark: err.Error()})
		return
	}
	req.Reply(&remoting.Command{Code: protocol.Success})

	correlationID := rocketmq.SystemProperties(h.Properties).Get(protocol.PropCorrelationID)
	arrived := p.replies.take(correlationID)
	if arrived == nil {
		return
	}
	record := protocol.Record{
		Topic:      []byte(h.Topic),
		QueueID:    h.QueueID,
		Flag:       h.Flag,
		SysFlag:    h.SysFlag,
		Properties: []byte(h.Properties),
		Body:       req.Body,
		BornTime:   h.BornTime,
		BornHost:   parseJavaHost(h.BornHost),
		StoreTime:  h.StoreTime,
		StoreHost:  parseJavaHost(h.StoreHost),
	}
	arrived <- protocol.FromRecord(&record, p.cluster.Namespace(), p.cluster.BrokerAt(req.Addr))
}

// parseJavaHost reads an address in Java's form, name/ip:port. If it cannot, it returns the zero address: the address
// is only information, and no reason to drop a reply.
func parseJavaHost(text string) netip.AddrPort {
	afterName := text[strings.IndexByte(text, '/')+1:]
	host, _ := netip.ParseAddrPort(afterName)
	return host
}

// A replyTable holds a channel for each call of Request that waits for its reply.
type replyTable struct {
	byCorrelationID sync.Map // from a string to a chan *protocol.Pulled
}

// expect returns the channel on which the reply with that id will arrive.
func (t *replyTable) expect(correlationID string) <-chan *protocol.Pulled {
	arrived := make(chan *protocol.Pulled, 1)
	t.byCorrelationID.Store(correlationID, arrived)
	return arrived
}

// take removes and returns the channel for that id, or returns nil. The channel has room for one reply.
func (t *replyTable) take(correlationID string) chan<- *protocol.Pulled {
	arrived, found := t.byCorrelationID.LoadAndDelete(correlationID)
	if !found {
		return nil
	}
	return arrived.(chan *protocol.Pulled)
}

func (t *replyTable) forget(correlationID string) { t.byCorrelationID.Delete(correlationID) }
