package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// maxHits is the most that a broker's index returns by default.
const maxHits = 64

// Read returns up to max messages of a queue from a position on, and the position after them. It does not wait for new
// messages, and commits nothing. If it returns fewer than max and no error, it has reached the end of the queue. It
// leaves out a message that cannot be decoded, and the error then has a *rocketmq.OpError for it.
func (c *Client) Read(ctx context.Context, q rocketmq.Queue, from rocketmq.Position, max int) (msgs []*rocketmq.Received, next rocketmq.Position, err error) {
	if max <= 0 {
		return nil, from, fmt.Errorf("%w: max is %d, and must be positive", rocketmq.ErrInvalid, max)
	}
	if err := c.checkQueues(ctx, q); err != nil {
		return nil, from, err
	}
	offset, err := c.cluster.Resolve(ctx, protocol.ToolsGroup, q, from)
	if err != nil {
		return nil, from, err
	}
	var faults []error
	for more := true; more && len(msgs) < max; {
		pulled, after, err := c.cluster.Read(ctx, protocol.ToolsGroup, q, offset, max-len(msgs))
		opened, fault := c.openAll(pulled)
		msgs, faults = append(msgs, opened...), append(faults, fault, err)
		more, offset = after > offset, after
	}
	return msgs, rocketmq.AtOffset(offset), errors.Join(faults...)
}

// open unpacks a message, and shows a dead letter under its first topic.
func (c *Client) open(p *protocol.Pulled) (*rocketmq.Received, error) {
	if err := c.cluster.Unpack(p); err != nil {
		return nil, &rocketmq.OpError{Op: "decode", Queue: p.Queue, Message: &p.Received, Err: err}
	}
	if first := c.firstTopicOf(&p.Received); first != "" && isDeadLetterTopic(p.Queue.Topic) {
		p.Topic = c.ns.Strip(first)
	}
	return &p.Received, nil
}

func (c *Client) openAll(pulled []protocol.Pulled) (msgs []*rocketmq.Received, err error) {
	for i := range pulled {
		m, fault := c.open(&pulled[i])
		if err = errors.Join(err, fault); fault == nil {
			msgs = append(msgs, m)
		}
	}
	return msgs, err
}

// FindByKey returns the messages that have key among their Keys, oldest first. They were stored between from and to,
// and a zero time sets no limit. Each broker returns only its newest 64 matches. If truncated is true, there may be
// more, so ask again for an earlier time.
//
// Over TLS, a 4.x broker sends incomplete answers. So FindByKey gives ErrUnsupported there.
func (c *Client) FindByKey(ctx context.Context, topic, key string, from, to time.Time) (msgs []*rocketmq.Received, truncated bool, err error) {
	if key == "" || strings.Contains(key, " ") {
		return nil, false, fmt.Errorf("%w: key %.40q is empty or holds a space, which separates keys", rocketmq.ErrInvalid, key)
	}
	span := span{to: math.MaxInt64}
	if !from.IsZero() {
		span.from = from.UnixMilli()
	}
	if !to.IsZero() {
		span.to = to.UnixMilli()
	}
	if span.from > span.to {
		return nil, false, fmt.Errorf("%w: from is after to", rocketmq.ErrInvalid)
	}
	route, err := c.route(ctx, topic)
	if err != nil {
		return nil, false, err
	}
	return c.search(ctx, route, topic, key, span, func(m *rocketmq.Received) bool { return slices.Contains(m.Keys, key) })
}

// A span is Unix milliseconds, both ends included.
type span struct{ from, to int64 }

// search checks each hit, because the index holds only hashes, and times to the second.
func (c *Client) search(ctx context.Context, route *cluster.Route, topic, key string, when span, matches func(*rocketmq.Received) bool) (msgs []*rocketmq.Received, truncated bool, _ error) {
	hits, err := gather(route.Brokers, func(b *cluster.Broker) ([][]protocol.Pulled, error) {
		h := &protocol.QueryMessageRequest{Topic: c.ns.Wrap(topic), Key: key, Max: maxHits, From: max(when.from-1000, 0), To: when.to}
		resp, err := c.lookUp(ctx, b, protocol.ReqQueryMessage, h)
		if hasCode(err, protocol.QueryNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		pulled, err := protocol.DecodeMessages(resp.Body, c.ns, rocketmq.Queue{Topic: topic, Broker: b.Name})
		return [][]protocol.Pulled{pulled}, err
	})
	for _, pulled := range hits {
		truncated = truncated || len(pulled) >= maxHits
		seen := map[[2]int64]bool{} // a message is indexed once for each time that it has the key
		opened, fault := c.openAll(slices.DeleteFunc(pulled, func(p protocol.Pulled) bool {
			at, place := p.StoredAt.UnixMilli(), [2]int64{p.LogOffset, p.Offset}
			wanted := !seen[place] && p.Queue.Topic == c.ns.Strip(topic) && when.from <= at && at <= when.to && (p.Err != nil || matches(&p.Received))
			seen[place] = true
			return !wanted
		}))
		msgs, err = append(msgs, opened...), errors.Join(err, fault)
	}
	slices.SortFunc(msgs, func(a, b *rocketmq.Received) int {
		return cmp.Or(a.StoredAt.Compare(b.StoredAt), cmp.Compare(a.LogOffset, b.LogOffset))
	})
	return msgs, truncated, errors.Join(err, c.showLogicalQueues(ctx, route, msgs))
}

// FindByID returns the stored copies of a message in a topic. id is the message's ID, or its offset id. It finds
// nothing while the message is delayed, or its transaction is undecided.
//
// It asks only the topic's own brokers, even if an offset id has another address. From 5.5.1 on, look for the offset id
// of a retry or a dead letter under its %RETRY% or %DLQ% topic. Over TLS, a 4.x broker gives ErrUnsupported.
func (c *Client) FindByID(ctx context.Context, topic, id string) ([]*rocketmq.Received, error) {
	if id = strings.TrimSpace(id); id == "" {
		return nil, fmt.Errorf("%w: id is empty", rocketmq.ErrInvalid)
	}
	route, err := c.route(ctx, topic)
	if err != nil {
		return nil, err
	}
	indexed := func(id string) ([]*rocketmq.Received, error) {
		msgs, _, err := c.search(ctx, route, topic, id, span{to: math.MaxInt64}, func(m *rocketmq.Received) bool { return m.ID == id })
		return msgs, err
	}
	msgs, indexErr := indexed(id)
	store, logOffset, notOffsetID := protocol.ParseOffsetID(id)
	if len(msgs) > 0 || notOffsetID != nil || logOffset < 0 {
		return msgs, indexErr
	}
	msgs, err = gather(holders(route, store), func(b *cluster.Broker) ([]*rocketmq.Received, error) {
		p, err := c.view(ctx, b, topic, logOffset)
		if p == nil || p.StoreHost != store {
			return nil, err
		}
		switch wire := c.ns.Wrap(topic); {
		case c.ns.Wrap(p.Queue.Topic) == wire, p.System.Get(protocol.PropRetryTopic) == wire:
			found, err := c.openAll([]protocol.Pulled{*p})
			return found, errors.Join(err, c.showLogicalQueues(ctx, route, found))
		case p.System.Get(protocol.PropRealTopic) == wire: // a delayed or half message, which is copied on later
			return indexed(p.ID)
		}
		return nil, nil
	})
	return msgs, errors.Join(indexErr, err)
}

// lookUp makes a request that a broker answers straight from its files. Under TLS, 4.x miscounts what it has written
// of such an answer and leaves its end out, which would spoil the later answers on the connection too.
func (c *Client) lookUp(ctx context.Context, b *cluster.Broker, code int32, h protocol.Header) (*remoting.Command, error) {
	if c.cluster.Config().TLS != nil && b.Master != "" {
		v5, err := c.cluster.IsV5(ctx, b.Master)
		if err == nil && !v5 {
			err = fmt.Errorf("%w: a 4.x broker cannot answer a search over TLS; use Read", rocketmq.ErrUnsupported)
		}
		if err != nil {
			return nil, fmt.Errorf("broker %s: %w", b.Name, err)
		}
	}
	return c.call(ctx, b, code, h, nil)
}

// holders returns the brokers that may call themselves store: the one with that address, or else, since routes may
// give host names, those with that port.
func holders(route *cluster.Route, store netip.AddrPort) (brokers []*cluster.Broker) {
	for _, b := range route.Brokers {
		if addr, _ := netip.ParseAddrPort(b.Master); addr == store {
			return []*cluster.Broker{b}
		}
		if strings.HasSuffix(b.Master, ":"+strconv.Itoa(int(store.Port()))) {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// view returns the record at an offset of a broker's log, or nil if none starts there. From 5.5.1 on it is also
// nil if the record is of another topic.
func (c *Client) view(ctx context.Context, b *cluster.Broker, topic string, logOffset int64) (*protocol.Pulled, error) {
	resp, err := c.lookUp(ctx, b, protocol.ReqViewMessage, &protocol.ViewMessageRequest{Topic: c.ns.Wrap(topic), LogOffset: logOffset})
	var refusal *rocketmq.BrokerError
	if errors.As(err, &refusal) && refusal.Remark == protocol.RemarkOtherTopic ||
		hasCode(err, protocol.SystemError) && !errors.Is(err, rocketmq.ErrDenied) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var rec protocol.Record
	if _, garbage := rec.Decode(resp.Body); garbage != nil || rec.LogOffset != logOffset {
		return nil, nil
	}
	return protocol.FromRecord(&rec, c.ns, b.Name), nil
}
