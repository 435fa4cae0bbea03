// Ordered keeps each order's steps in sequence, even when one of them fails.
//
// It starts the mock broker, unless NAMESRV_ADDR names a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var cfg rocketmq.Config // the zero Config reads NAMESRV_ADDR
	if os.Getenv("NAMESRV_ADDR") == "" {
		mock, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer mock.Close()
		cfg = mock.Config()
	}
	topic := fmt.Sprint("example-ordered-", time.Now().UnixMilli()) // new on each run

	// A key's queue depends on how many queues there are, so the topic is made whole before the first send.
	adm, err := admin.New(cfg)
	if err != nil {
		return err
	}
	defer adm.Close(ctx)
	if err := adm.CreateTopic(ctx, topic, admin.TopicOptions{QueuesPerBroker: 4}); err != nil {
		return err
	}

	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		return err
	}
	defer p.Close(ctx)
	orders := []string{"order-1", "order-2", "order-3"}
	steps := []string{"created", "paid", "shipped"}
	for _, step := range steps {
		for _, order := range orders {
			// Messages with one ShardingKey go to one queue, in the order in which they are sent.
			if _, err := p.Send(ctx, &rocketmq.Message{Topic: topic, ShardingKey: order, Body: []byte(step)}); err != nil {
				return err
			}
		}
	}

	c, err := consumer.NewPush(cfg, consumer.PushOptions{
		Group:      topic + "-fulfilment",
		Start:      rocketmq.Earliest(),
		Orderly:    true, // one call at a time for each queue; a failure is retried in place and holds up the rest
		RetryPause: 200 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	handled := make(chan *rocketmq.Received, len(orders)*len(steps))
	handle := func(_ context.Context, m *rocketmq.Received) error {
		if m.ShardingKey == "order-2" && string(m.Body) == "paid" && m.Attempt == 1 {
			fmt.Println("order-2: paid fails, so shipped has to wait")
			return errors.New("the database is busy")
		}
		fmt.Printf("%s: %s (queue %d, attempt %d)\n", m.ShardingKey, m.Body, m.Queue.ID, m.Attempt)
		handled <- m
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: handle}); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}

	history := map[string][]string{}
	for range cap(handled) {
		select {
		case m := <-handled:
			history[m.ShardingKey] = append(history[m.ShardingKey], string(m.Body))
		case <-ctx.Done():
			return fmt.Errorf("handled only %v: %w", history, ctx.Err())
		}
	}
	for _, order := range orders {
		if !slices.Equal(history[order], steps) {
			return fmt.Errorf("%s went %v, want %v", order, history[order], steps)
		}
	}
	fmt.Println("every order went", steps)
	return c.Close(ctx)
}
