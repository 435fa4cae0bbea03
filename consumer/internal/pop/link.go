package pop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// leastPopTimeout is longer than most RequestTimeouts, because a pop whose answer is not read hides its messages.
const leastPopTimeout = 10 * time.Second

// neverLate is a pop's born time, in a far future. A broker passes over a pop that was born over half a second ago, by its
// own clock. Zero should stand for now, but with access control, 5.3.3 takes it for the year 1970.
const neverLate = 1 << 52

// A link makes the requests of POP about one topic, each to the server that is its broker's master at that time.
// It has no state.
type link struct {
	env *part.Env
	id  rocketmq.Queue
}

// master returns an error that matches remoting.ErrNotSent if there is none.
func (l *link) master(ctx context.Context) (addr string, err error) {
	addr, err = l.env.Cluster.Master(ctx, l.id)
	if err != nil {
		return "", fmt.Errorf("%w: %w", remoting.ErrNotSent, err)
	}
	return addr, nil
}

func (l *link) call(ctx context.Context, req *remoting.Command, limit time.Duration) (*remoting.Command, error) {
	addr, err := l.master(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := l.env.Cluster.CallFor(ctx, addr, req, limit)
	return resp, l.observe(err)
}

// observe has the route fetched again if err hints at a change. It returns err, in plainer words if it has some.
func (l *link) observe(err error) error {
	l.env.Cluster.Observe(l.id.Topic, err)
	if code, _ := cluster.Code(err); code == protocol.GroupNotExist {
		return cluster.ExplainMissingGroup(err, l.env.Group)
	}
	return err
}

func (l *link) wireTopic() string { return l.env.NS.Wrap(l.id.Topic) }

func (l *link) allQueues() protocol.QueueRequest {
	return protocol.QueueRequest{Topic: l.wireTopic(), QueueID: protocol.AllQueues, Broker: l.id.Broker}
}

type topicAttributes struct {
	Attributes map[string]string `json:"attributes"`
}

// checkQueueType refuses a topic that stores a batch as one record. A broker keeps one bit for the whole record, so the
// ack of its first message would lose the others. It lets the topic pass if access control hides its settings.
func (l *link) checkQueueType(ctx context.Context) error {
	fields := remoting.Fields{{Key: "topic", Value: l.wireTopic()}, {Key: "bname", Value: l.id.Broker}}
	resp, err := l.call(ctx, &remoting.Command{Code: protocol.ReqTopicConfig, Fields: fields}, l.env.RequestTimeout())
	if errors.Is(err, rocketmq.ErrDenied) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the topic's settings: %w", err)
	}
	topic, err := protocol.Unmarshal[topicAttributes](resp.Body)
	if topic.Attributes["queue.type"] == "BatchCQ" {
		return fmt.Errorf("%w: POP would lose messages of a topic with queue.type=BatchCQ; use a Push", rocketmq.ErrUnsupported)
	}
	return err
}

// awaitMessages returns when the broker may have a message for the group, or after wait. It takes no message.
func (l *link) awaitMessages(ctx context.Context, wait time.Duration) (protocol.NotificationResponse, error) {
	var answer protocol.NotificationResponse
	h := protocol.NotificationRequest{QueueRequest: l.allQueues(), Group: l.env.WireGroup(), PollMillis: wait.Milliseconds()}
	resp, err := l.call(ctx, protocol.NewCommand(protocol.ReqNotification, &h, nil), wait+l.env.RequestTimeout())
	if err != nil {
		return answer, err
	}
	return answer, protocol.DecodeFields(resp.Fields, &answer)
}

// A popRequest is what varies between pops.
type popRequest struct {
	count         int
	expectedBytes int
	invisibleTime time.Duration
	filter        protocol.Subscription
}

// pop does not wait for messages, since no request could end that wait. The records are empty if there is no message.
func (l *link) pop(ctx context.Context, r popRequest) (header protocol.PopResponse, records []byte, err error) {
	addr, err := l.master(ctx)
	if err != nil {
		return header, nil, err
	}
	h := protocol.PopRequest{
		QueueRequest:    l.allQueues(),
		Group:           l.env.WireGroup(),
		MaxMessages:     int32(r.count),
		InvisibleMillis: r.invisibleTime.Milliseconds(),
		BornTime:        neverLate,
		InitMode:        protocol.PopFromFirst, // any other start has been stored by now
		Expression:      r.filter.Expression,
		ExpressionType:  r.filter.Type,
	}
	resp, err := l.env.Cluster.Pull(ctx, addr, cluster.Pull{
		Request:       protocol.NewCommand(protocol.ReqPop, &h, nil),
		Timeout:       max(l.env.RequestTimeout(), leastPopTimeout),
		Queue:         l.id,
		ExpectedBytes: r.expectedBytes,
	})
	if code, _ := cluster.Code(err); code == protocol.PollingTimeout || code == protocol.PullNotFound {
		_ = protocol.DecodeFields(resp.Fields, &header) // only Rest is of use, and it is an estimate
		return header, nil, nil
	}
	if err != nil {
		return header, nil, l.observe(err)
	}
	return header, resp.Body, protocol.DecodeFields(resp.Fields, &header)
}

// ackAll acknowledges messages whose receipts fit a batch. It may be repeated.
func (l *link) ackAll(ctx context.Context, receipts []protocol.Receipt) error {
	body := protocol.NewBatchAcks(l.id.Broker, l.env.WireGroup(), l.wireTopic(), slices.Values(receipts))
	_, err := l.call(ctx, protocol.NewCommand(protocol.ReqBatchAck, nil, protocol.Marshal(body)), l.env.RequestTimeout())
	return err
}

// ack acknowledges one message. It may be repeated.
func (l *link) ack(ctx context.Context, r protocol.Receipt) error {
	h := l.about(r)
	_, err := l.call(ctx, protocol.NewCommand(protocol.ReqAck, &h, nil), l.env.RequestTimeout())
	return err
}

// A change has a message come again at another time.
type change struct {
	after time.Duration
	// costsNoAttempt says that the delivery so far is not to count as an attempt.
	costsNoAttempt bool
}

// change returns the receipt that replaces r. If it is run twice with the same receipt, the message comes twice.
func (l *link) change(ctx context.Context, r protocol.Receipt, c change, limit time.Duration) (protocol.Receipt, error) {
	h := protocol.ChangeInvisibleRequest{AckRequest: l.about(r), InvisibleMillis: max(c.after.Milliseconds(), 1), Suspend: c.costsNoAttempt}
	resp, err := l.call(ctx, protocol.NewCommand(protocol.ReqChangeInvisible, &h, nil), limit)
	if err != nil {
		return r, err
	}
	var checkpoint protocol.Checkpoint
	if err := protocol.DecodeFields(resp.Fields, &checkpoint); err != nil {
		return r, err
	}
	return r.Changed(checkpoint), nil
}

func (l *link) about(r protocol.Receipt) protocol.AckRequest {
	group := l.env.WireGroup()
	queue := protocol.QueueRequest{Topic: r.Marker.Topic(group, l.wireTopic()), QueueID: r.QueueID, Broker: l.id.Broker}
	return protocol.AckRequest{QueueRequest: queue, Group: group, Offset: r.Offset, Receipt: r.String()}
}
