package mockbroker_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/remoting"
)

// The names that a wire uses.
const (
	topic = "orders"
	group = "billing"
)

// A wire is a bare connection to a server, so that these tests do not depend on a client's retries.
type wire struct {
	*remoting.Conn
	t     testing.TB
	inbox chan *remoting.Command
}

func connect(t testing.TB, s *mockbroker.Server) *wire {
	return connectBy(t, nil, s)
}

// connectBy is connect through a cluster's Dial, which is nil for one on sockets.
func connectBy(t testing.TB, dial func(context.Context, string, string) (net.Conn, error), s *mockbroker.Server) *wire {
	w := &wire{t: t, inbox: make(chan *remoting.Command, 100)}
	var err error
	w.Conn, err = remoting.Dial(t.Context(), s.Addr(), remoting.Options{Dial: dial, Handler: func(_ *remoting.Conn, req *remoting.Command) { w.inbox <- req }})
	require.NoError(t, err)
	t.Cleanup(func() { w.Close() })
	return w
}

// start returns a cluster that has the topic, and a wire to its first broker.
func start(t testing.TB, opts mockbroker.Options) (*mockbroker.Cluster, *wire) {
	c := mockbroker.Run(t, opts)
	require.NoError(t, c.CreateTopic(topic, 1))
	return c, connect(t, c.Broker(0))
}

func firstQueue() rocketmq.Queue { return rocketmq.Queue{Topic: topic, Broker: "broker-a"} }

func (w *wire) call(req *remoting.Command) *remoting.Command {
	w.t.Helper()
	resp, err := w.Call(context.Background(), req)
	require.NoError(w.t, err)
	return resp
}

func (w *wire) ok(req *remoting.Command) *remoting.Command {
	w.t.Helper()
	resp := w.call(req)
	require.Zero(w.t, resp.Code, resp.Remark)
	return resp
}

// send takes properties as names and values in turn.
func send(to, body string, properties ...string) *remoting.Command {
	var text []byte
	for i := 0; i < len(properties); i += 2 {
		text = protocol.AppendProperty(text, properties[i], properties[i+1])
	}
	return protocol.NewCommand(protocol.ReqSend, &protocol.SendRequest{
		Group: group, Topic: to, TemplateTopic: protocol.TemplateTopic, TemplateQueues: 1, Properties: string(text),
	}, []byte(body))
}

func half(body string) *remoting.Command {
	return send(topic, body, protocol.PropHalf, "true", protocol.PropProducerGroup, group)
}

// pull waits for up to an hour if wait is set.
func pull(from string, offset int64, wait bool) *remoting.Command {
	h := protocol.PullRequest{Group: group, Offset: offset, MaxMessages: 32, SysFlag: protocol.PullSubscription, SuspendMillis: 3600_000}
	if h.Topic = from; wait {
		h.SysFlag |= protocol.PullSuspend
	}
	return protocol.NewCommand(protocol.ReqPull, &h, nil)
}

func sendBack(m *rocketmq.Received) *remoting.Command {
	return protocol.NewCommand(protocol.ReqSendBack, &protocol.SendBackRequest{Group: group, LogOffset: m.LogOffset, OriginTopic: topic}, nil)
}

func commit(on string, offset int64) *remoting.Command {
	return protocol.NewCommand(protocol.ReqUpdateOffset, &protocol.UpdateOffsetRequest{QueueRequest: protocol.QueueRequest{Topic: on}, Group: group, Offset: offset}, nil)
}

func queryOffset() *remoting.Command {
	return protocol.NewCommand(protocol.ReqQueryOffset, &protocol.QueryOffsetRequest{QueueRequest: protocol.QueueRequest{Topic: topic}, Group: group}, nil)
}

// heartbeat joins the group as a consumer and as a producer.
func heartbeat(clientID string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqHeartbeat, nil, protocol.Marshal(protocol.Heartbeat{
		ClientID:  clientID,
		Producers: []protocol.ProducerData{{Group: group}},
		Consumers: []protocol.ConsumerData{{Group: group, Subscriptions: []protocol.Subscription{{Topic: topic, Expression: "*"}}}},
	}))
}

func lock(clientID string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqLock, nil, protocol.Marshal(protocol.LockRequest{
		ClientID: clientID, Group: group, Queues: []protocol.MessageQueue{protocol.MessageQueue(firstQueue())},
	}))
}

func routeOf(name string) *remoting.Command {
	return protocol.NewCommand(protocol.ReqRoute, &protocol.TopicRequest{Topic: name}, nil)
}

// routed returns the addresses of each broker in the topic's route.
func (w *wire) routed() map[string]protocol.BrokerAddrs {
	route, err := protocol.Unmarshal[protocol.TopicRoute](w.ok(routeOf(topic)).Body)
	require.NoError(w.t, err)
	addrs := map[string]protocol.BrokerAddrs{}
	for _, b := range route.Brokers {
		addrs[b.Name] = b.Addrs
	}
	return addrs
}

func bodies(msgs []*rocketmq.Received) (all []string) {
	for _, m := range msgs {
		all = append(all, string(m.Body))
	}
	return all
}

// failToTheEnd hands the topic's last message back until it is a dead letter, and returns the number of deliveries.
func failToTheEnd(c *mockbroker.Cluster, w *wire) (deliveries int) {
	from, offset := topic, int64(0)
	for {
		resp := w.call(pull(from, offset, false))
		if resp.Code != protocol.Success {
			return deliveries
		}
		msgs, err := protocol.DecodeMessages(resp.Body, "", rocketmq.Queue{})
		require.NoError(w.t, err)
		w.ok(sendBack(&msgs[0].Received))
		c.Advance(longestLevel)
		from, offset = protocol.RetryTopic(group), int64(deliveries)
		deliveries++
	}
}
