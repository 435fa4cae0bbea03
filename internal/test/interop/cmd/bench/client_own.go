package main

import (
	"context"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

// own is this library, with default options unless a job names one.
type own struct{ loop *eventloop.Transport }

func newOwn(onGnet bool) own {
	if onGnet {
		return own{eventloop.New()}
	}
	return own{}
}

func (c own) close() {
	if c.loop != nil {
		c.loop.Close()
	}
}

func (c own) config(j job) rocketmq.Config {
	cfg := rocketmq.Config{NameServers: j.NameServers}
	if c.loop != nil {
		cfg.Transport = c.loop
	}
	return cfg
}

// A handlerConsumer is a Push or a Pop.
type handlerConsumer interface {
	Subscribe(context.Context, consumer.Subscription) error
	Start(context.Context) error
	Close(context.Context) error
}

func (c own) newConsumer(j job) (handlerConsumer, error) {
	if j.Work == drainPop {
		return consumer.NewPop(c.config(j), consumer.PopOptions{Group: j.Group, Start: rocketmq.Earliest()})
	}
	opts := consumer.PushOptions{Group: j.Group, Start: rocketmq.Earliest(), Orderly: j.Orderly, Concurrency: j.Concurrency}
	opts.ReuseMessages = j.ReuseMessages
	return consumer.NewPush(c.config(j), opts)
}

func (c own) consumer(j job, handle func([]byte)) (func() error, error) {
	member, err := c.newConsumer(j)
	if err != nil {
		return nil, err
	}
	sub := consumer.Subscription{Topic: j.Topic}
	if j.ByKey {
		sub.OrderKey = consumer.ByShardingKey
	}
	if j.Batch == 1 {
		sub.Handler = func(_ context.Context, m *rocketmq.Received) error {
			handle(m.Body)
			return nil
		}
	} else {
		sub.BatchHandler = func(_ context.Context, msgs []*rocketmq.Received) error {
			for _, m := range msgs {
				handle(m.Body)
			}
			return nil
		}
	}
	if err := member.Subscribe(untimed, sub); err != nil {
		return nil, err
	}
	return func() error { return member.Close(untimed) }, member.Start(untimed)
}

type ownSender struct {
	job
	p *producer.Producer
}

func (c own) producer(j job) (sender, error) {
	p, err := producer.New(c.config(j), producer.Options{})
	return &ownSender{j, p}, err
}

func (s *ownSender) message(key string, body []byte) *rocketmq.Message {
	m := &rocketmq.Message{Topic: s.Topic, Tag: "tag", Keys: []string{key}, Body: body}
	if s.Keyed {
		m.ShardingKey = key
	}
	return m
}

func (s *ownSender) send(key string, body []byte) error {
	_, err := s.p.Send(untimed, s.message(key, body))
	return err
}

func (s *ownSender) sendBatch(keys []string, body []byte) error {
	msgs := make([]*rocketmq.Message, len(keys))
	for i, key := range keys {
		msgs[i] = s.message(key, body)
	}
	_, err := s.p.SendBatch(untimed, msgs)
	return err
}

func (s *ownSender) async(done func(error)) func(string, []byte) error {
	completed := func(_ producer.Result, err error) { done(err) }
	return func(key string, body []byte) error { return s.p.SendAsync(untimed, s.message(key, body), completed) }
}

func (s *ownSender) close() error { return s.p.Close(untimed) }
