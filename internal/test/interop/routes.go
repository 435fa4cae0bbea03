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

// The harness spells out its two requests, so that it does not lean on the codec that it is there to judge.
const (
	codeCreateTopic = 17
	codeRoute       = 105
)

// Env presents the cluster to the test bodies that also run on the mock.
func (c *Cluster) Env() testenv.Env {
	env := testenv.Env{NameServers: c.NameServerAddrs(), V5: c.Line == V5}
	for _, b := range c.Brokers {
		env.Brokers = append(env.Brokers, testenv.Broker{Name: b.Name, Addr: b.Addr})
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
	for _, b := range c.Brokers {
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
	return nil
}

// AwaitRoutes waits until every name server lists every broker. All of them must be running.
func (c *Cluster) AwaitRoutes(ctx context.Context) error {
	want := len(c.Brokers)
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
	BrokerDatas []struct{ BrokerAddrs map[string]string }
	QueueDatas  []queueData
}

type queueData struct {
	BrokerName     string
	WriteQueueNums int
}

func (c *Cluster) awaitRoute(ctx context.Context, topic string, ready func(route) bool) error {
	for _, ns := range c.NameServers {
		err := retry(ctx, 20*time.Millisecond, func() error {
			body, err := c.call(ctx, ns, codeRoute, remoting.Fields{{Key: "topic", Value: topic}})
			if err != nil {
				return err
			}
			var r route
			if err := json.Unmarshal(body, &r); err != nil || ready(r) {
				return err
			}
			return fmt.Errorf("still %s", body)
		})
		if err != nil {
			return fmt.Errorf("route of %s: %w", topic, err)
		}
	}
	return nil
}

func (c *Cluster) call(ctx context.Context, s *Server, code int32, fields remoting.Fields) ([]byte, error) {
	conn, err := remoting.Dial(ctx, s.ListenAddr, remoting.Options{TLS: c.opts.TLS})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	req := &remoting.Command{Code: code, Fields: slices.Clone(fields)}
	if c.opts.Sign != nil {
		c.opts.Sign(req)
	}
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return nil, err
	}
	if resp.Code != 0 {
		return nil, fmt.Errorf("%s answered %d: %s", s.Name, resp.Code, resp.Remark)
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
