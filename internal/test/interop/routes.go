package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// The harness spells out its requests, so that it does not lean on the codec that it is there to judge.
const (
	codeCreateTopic        = 17
	codeUpdateBrokerConfig = 25
	codeBrokerConfig       = 26
	codeRoute              = 105
	codeWipeWritePerm      = 205
	codeAddWritePerm       = 327
	codeHAStatus           = 907
	codeElectMaster        = 1002
	codeSyncState          = 1006
	codeTransferLeadership = 51005 // DLedger's own
)

// Env presents the cluster to the test bodies that also run on the mock.
func (c *Cluster) Env() testenv.Env {
	env := testenv.Env{NameServers: c.NameServerAddrs(), V5: c.Line == V5}
	env.IsOld5x = func(before string) bool { return c.Line == V5 && V5.Before(before) }
	for _, b := range c.Brokers {
		env.Brokers = append(env.Brokers, testenv.Broker{Name: b.Name, Addr: b.Addr})
	}
	if c.opts.Kind != Plain {
		ctx, cancel := context.WithTimeout(context.Background(), tryLimit)
		defer cancel()
		if master, err := c.Master(ctx); err == nil {
			env.Brokers[0].Addr = master.Addr
		}
	}
	env.CreateTopic = func(name string, queuesPerBroker int) error {
		ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
		defer cancel()
		return c.CreateTopic(ctx, name, queuesPerBroker, "")
	}
	return env
}

// CreateTopic creates or resizes a topic on every master, and returns once every name server routes it.
// messageType is empty, or the 5.x type that the proxy checks messages against: NORMAL, FIFO, DELAY or TRANSACTION.
func (c *Cluster) CreateTopic(ctx context.Context, name string, queuesPerBroker int, messageType string) error {
	queues, singleTag := strconv.Itoa(queuesPerBroker), remoting.Field{Key: "topicFilterType", Value: "SINGLE_TAG"}
	fields := remoting.Fields{
		{Key: "topic", Value: name}, {Key: "defaultTopic", Value: "TBW102"},
		{Key: "readQueueNums", Value: queues}, {Key: "writeQueueNums", Value: queues},
		{Key: "perm", Value: "6"}, singleTag, {Key: "order", Value: "false"},
	}
	if messageType != "" {
		fields = append(fields, remoting.Field{Key: "attributes", Value: "+message.type=" + messageType})
	}
	masters, err := c.masters(ctx)
	if err != nil {
		return err
	}
	for _, b := range masters {
		routed := func(r route) bool { return slices.Contains(r.QueueDatas, queueData{b.Name, queuesPerBroker}) }
		// A name server drops a topic whose registration carries the same data version as a concurrent one.
		for {
			if _, err := c.call(ctx, b, codeCreateTopic, fields); err != nil {
				return fmt.Errorf("create topic %s: %w", name, err)
			}
			soon, cancel := context.WithTimeout(ctx, 3*time.Second)
			err := c.awaitRoute(soon, name, routed)
			cancel()
			if err == nil {
				break
			}
			if ctx.Err() != nil {
				return err
			}
			// A 5.x broker registers nothing for a request that changes nothing, so give the next one something to undo.
			other := slices.Clone(fields)
			other[slices.Index(other, singleTag)].Value = "MULTI_TAG"
			if _, err := c.call(ctx, b, codeCreateTopic, other); err != nil {
				return fmt.Errorf("create topic %s: %w", name, err)
			}
		}
	}
	// A replica would copy the topic only some 10 s later, and a test may change the master sooner.
	for _, s := range c.ReplicaSet {
		if s == masters[0] || !s.serving() {
			continue
		}
		if _, err := c.call(ctx, s, codeCreateTopic, fields); err != nil {
			return fmt.Errorf("create topic %s on a replica: %w", name, err)
		}
	}
	return nil
}

// AwaitRoutes waits until every name server lists every broker. All of them must be running.
func (c *Cluster) AwaitRoutes(ctx context.Context) error {
	want := len(c.ReplicaSet) + len(c.Brokers[1:])
	if c.Replica != nil {
		want++
	}
	// Each broker has a topic named after its cluster.
	return c.awaitRoute(ctx, ClusterName, func(r route) bool {
		n := 0
		for _, b := range r.BrokerDatas {
			n += len(b.BrokerAddrs)
		}
		return n == want
	})
}

type route struct {
	BrokerDatas []struct {
		BrokerName  string
		BrokerAddrs map[string]string
	}
	QueueDatas []queueData
}

// addrsOf returns a broker's servers by id.
func (r route) addrsOf(broker string) map[string]string {
	for _, b := range r.BrokerDatas {
		if b.BrokerName == broker {
			return b.BrokerAddrs
		}
	}
	return nil
}

type queueData struct {
	BrokerName     string
	WriteQueueNums int
}

func (c *Cluster) awaitRoute(ctx context.Context, topic string, ready func(route) bool) error {
	for _, ns := range c.NameServers {
		err := retry(ctx, 20*time.Millisecond, func() error {
			r, err := c.route(ctx, ns, topic)
			if err != nil || ready(r) {
				return err
			}
			return fmt.Errorf("still %+v", r)
		})
		if err != nil {
			return fmt.Errorf("route of %s: %w", topic, err)
		}
	}
	return nil
}

func (c *Cluster) route(ctx context.Context, ns *Server, topic string) (r route, err error) {
	body, err := c.call(ctx, ns, codeRoute, remoting.Fields{{Key: "topic", Value: topic}})
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(body, &r)
	return r, err
}

func (c *Cluster) call(ctx context.Context, s *Server, code int32, fields remoting.Fields) ([]byte, error) {
	body, err := c.callAddr(ctx, s.ListenAddr, &remoting.Command{Code: code, Fields: slices.Clone(fields)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	return body, nil
}

func (c *Cluster) callAddr(ctx context.Context, addr string, req *remoting.Command) ([]byte, error) {
	conn, err := remoting.Dial(ctx, addr, remoting.Options{TLS: c.opts.TLS})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if c.opts.Sign != nil {
		c.opts.Sign(req)
	}
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return nil, err
	}
	const dledgerAnswer = 200 // whatever the outcome, which is in the body
	if resp.Code != 0 && (req.Code != codeTransferLeadership || resp.Code != dledgerAnswer) {
		return nil, fmt.Errorf("%s answered %d: %s", addr, resp.Code, resp.Remark)
	}
	return resp.Body, nil
}

// retry calls try until it succeeds, or returns its last error once ctx ends.
func retry(ctx context.Context, pause time.Duration, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}
