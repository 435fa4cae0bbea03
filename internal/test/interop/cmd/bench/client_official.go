package main

import (
	"context"
	"time"

	apache "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// officialClient is github.com/apache/rocketmq-client-go, with its logger off.
type officialClient struct{}

func newOfficial() officialClient {
	rlog.SetLogLevel("fatal")
	return officialClient{}
}

func (officialClient) consumer(j job, handle func([]byte)) (func() error, error) {
	push, err := apache.NewPushConsumer(consumer.WithNameServer(j.NameServers), consumer.WithGroupName(j.Group),
		consumer.WithInstance(j.Group+"-in"), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
		consumer.WithConsumerOrder(j.Orderly), consumer.WithPullBatchSize(32), consumer.WithConsumeMessageBatchMaxSize(j.Batch))
	if err != nil {
		return nil, err
	}
	err = push.Subscribe(j.Topic, consumer.MessageSelector{}, func(_ context.Context, msgs ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, m := range msgs {
			handle(m.Body)
		}
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return nil, err
	}
	return push.Shutdown, push.Start()
}

type officialSender struct {
	job
	p apache.Producer
}

func (officialClient) producer(j job) (sender, error) {
	opts := []producer.Option{producer.WithNameServer(j.NameServers), producer.WithGroupName(j.Group),
		producer.WithInstanceName(j.Group + "-out"), producer.WithSendMsgTimeout(30 * time.Second)}
	if j.Keyed {
		opts = append(opts, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	}
	p, err := apache.NewProducer(opts...)
	if err != nil {
		return nil, err
	}
	return &officialSender{j, p}, p.Start()
}

func (s *officialSender) message(key string, body []byte) *primitive.Message {
	m := primitive.NewMessage(s.Topic, body).WithTag("tag").WithKeys([]string{key})
	if s.Keyed {
		m.WithShardingKey(key)
	}
	return m
}

func (s *officialSender) send(key string, body []byte) error {
	_, err := s.p.SendSync(untimed, s.message(key, body))
	return err
}

func (s *officialSender) sendBatch(keys []string, body []byte) error {
	msgs := make([]*primitive.Message, len(keys))
	for i, key := range keys {
		msgs[i] = s.message(key, body)
	}
	_, err := s.p.SendSync(untimed, msgs...)
	return err
}

func (s *officialSender) async(done func(error)) func(string, []byte) error {
	completed := func(_ context.Context, _ *primitive.SendResult, err error) { done(err) }
	return func(key string, body []byte) error { return s.p.SendAsync(untimed, completed, s.message(key, body)) }
}

func (s *officialSender) close() error { return s.p.Shutdown() }
