package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/interop"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting"
)

// A stage is a broker, and the backlogs that it holds.
type stage struct {
	*interop.Cluster
	relay    *interop.Relay
	backlogs map[backlog]string
}

type backlog struct {
	messages   int
	properties bool
	keys       int // sharding keys, a multiple of queues; or zero
}

func newStage(ctx context.Context, line interop.Line, distant bool) (*stage, error) {
	s := &stage{relay: interop.NewRelay(interop.BothWays(copyLate)), backlogs: map[backlog]string{}}
	// A pause of the broker's slows a round, rather than failing its sends.
	opts := interop.Options{Line: line, Benchmark: true, BrokerProperties: map[string]string{
		"waitTimeMillsInSendQueue": "5000", "osPageCacheBusyTimeOutMills": "5000",
	}}
	if distant {
		opts.Relay = s.relay.Listen
	}
	var err error
	if s.Cluster, err = interop.Start(ctx, opts); err != nil {
		s.relay.Close()
	}
	return s, err
}

func (s *stage) close() error {
	s.relay.Close()
	return s.Close()
}

// copyLate delays each direction by a millisecond, without limiting its rate.
func copyLate(dst, src net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		for buf := make([]byte, 256<<10); ; {
			n, err := src.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{slices.Clone(buf[:n]), time.Now().Add(time.Millisecond)}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := dst.Write(c.data); err != nil {
			src.Close()
		}
	}
}

// body returns the same text on every run: words of a small vocabulary, which compress as records do.
func body(size int) (text []byte) {
	for random := rand.New(rand.NewPCG(1, 2)); len(text) < size; {
		text = fmt.Appendf(text, `"field%d":%d,`, random.IntN(40), random.IntN(100_000))
	}
	return text[:size]
}

func (s *stage) newTopic(ctx context.Context) (string, error) {
	topic := testenv.Name("bench")
	return topic, s.CreateTopic(ctx, topic, queues, "")
}

// backlog returns a topic of numbered messages, spread evenly over its queues.
func (s *stage) backlog(ctx context.Context, b backlog, content []byte) (topic string, err error) {
	if topic, ok := s.backlogs[b]; ok {
		return topic, nil
	}
	if topic, err = s.newTopic(ctx); err != nil {
		return "", err
	}
	p, err := producer.New(rocketmq.Config{NameServers: s.NameServerAddrs()}, producer.Options{})
	if err != nil {
		return "", err
	}
	for i := 0; i < b.messages && err == nil; i++ {
		m := &rocketmq.Message{Topic: topic, Tag: "tag", Keys: []string{keys[i%len(keys)]}, Body: numbered(content, i),
			Target: rocketmq.Queue{Topic: topic, Broker: s.Brokers[0].Name, ID: i % queues}}
		if b.keys > 0 {
			m.ShardingKey = keys[i%b.keys]
		}
		if b.properties {
			m.Properties = map[string]string{"region": "eu-west", "tenant": "acme", "version": "12"}
		}
		err = p.SendAsync(ctx, m, nil)
	}
	s.backlogs[b] = topic
	if err := errors.Join(err, p.Close(ctx)); err != nil {
		return "", err
	}
	return topic, s.checkStored(ctx, topic, b.messages)
}

// checkStored waits until the topic shows exactly want messages, which also lets the broker finish indexing them.
func (s *stage) checkStored(ctx context.Context, topic string, want int) error {
	conn, err := remoting.Dial(ctx, s.Brokers[0].ListenAddr, remoting.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		stored := 0
		for q := range int32(queues) {
			resp, err := conn.Call(ctx, protocol.NewCommand(protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: topic, QueueID: q}, nil))
			if err != nil {
				return err
			}
			var end protocol.OffsetResponse
			if err := protocol.DecodeFields(resp.Fields, &end); err != nil {
				return err
			}
			stored += int(end.Offset)
		}
		if stored == want {
			return nil
		}
		if stored > want || time.Now().After(deadline) {
			return fmt.Errorf("the broker stored %d messages of %d sent", stored, want)
		}
	}
}

// measure has a worker do a job, in a new group, and checks that what it sent was stored.
func (s *stage) measure(ctx context.Context, w worker, r row, j job) (o outcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	j.NameServers, j.Broker, j.Group, j.Body = s.NameServerAddrs(), s.Brokers[0].Addr, testenv.Name("bench"), body(r.bodyBytes)
	if j.drains() {
		j.Topic, err = s.backlog(ctx, backlog{j.Messages, r.properties, j.Keys}, j.Body)
	} else {
		j.Topic, err = s.newTopic(ctx)
	}
	if err != nil {
		return o, err
	}
	if j.Work == drainPop {
		return s.measurePop(ctx, w, j)
	}
	if o, err = w.do(ctx, j); err != nil || j.drains() {
		return o, err
	}
	untimedSends := 1
	if j.Work == relay {
		untimedSends = primers
	}
	return o, s.checkStored(ctx, j.Topic, untimedSends+o.Messages)
}
