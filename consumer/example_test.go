package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func ExamplePush() {
	ctx, stop := context.WithCancel(context.Background()) // in a service, use signal.NotifyContext
	defer stop()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}); err != nil {
		log.Fatal(err)
	}

	c, err := consumer.NewPush(cluster.Config(), consumer.PushOptions{Group: "billing", Start: rocketmq.Earliest()})
	if err != nil {
		log.Fatal(err)
	}
	bill := func(_ context.Context, m *rocketmq.Received) error {
		fmt.Printf("billing %s\n", m.Body)
		stop()
		return nil // an error would ask for a retry
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: bill}); err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: billing one coffee
}

// A batch handler can keep the work that it has done, and fail only the rest.
func ExampleFailure() {
	ctx, stop := context.WithCancel(context.Background()) // in a service, use signal.NotifyContext
	defer stop()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	for _, body := range []string{"a", "b", "c"} {
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "table-7", Body: []byte(body)}); err != nil {
			log.Fatal(err)
		}
	}

	c, err := consumer.NewPush(cluster.Config(), consumer.PushOptions{Group: "ledger", Start: rocketmq.Earliest(), Orderly: true})
	if err != nil {
		log.Fatal(err)
	}
	book := func(_ context.Context, msgs []*rocketmq.Received) error {
		for i, m := range msgs {
			if string(m.Body) == "b" && m.Attempt == 1 {
				return &consumer.Failure{Err: errors.New("the database is busy"), From: i, Delay: 10 * time.Millisecond}
			}
			fmt.Printf("%s on attempt %d\n", m.Body, m.Attempt)
		}
		stop()
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: "orders", BatchHandler: book}); err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// a on attempt 1
	// b on attempt 2
	// c on attempt 2
}

func ExamplePull() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	for _, body := range []string{"a", "b", "c"} {
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "table-7", Body: []byte(body)}); err != nil {
			log.Fatal(err)
		}
	}

	c, err := consumer.NewPull(cluster.Config(), consumer.PullOptions{Group: "export", Start: rocketmq.Earliest(), ManualCommit: true})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(context.WithoutCancel(ctx))
	if err := c.Subscribe(ctx, "orders", rocketmq.Filter{}); err != nil {
		log.Fatal(err)
	}
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}
	for exported := 0; exported < 3; {
		msgs, err := c.Poll(ctx, 100)
		if err != nil {
			log.Fatal(err)
		}
		for _, m := range msgs {
			fmt.Printf("%d: %s\n", m.Offset, m.Body)
		}
		if err := c.Commit(ctx, msgs...); err != nil {
			log.Fatal(err)
		}
		exported += len(msgs)
	}
	// Output:
	// 0: a
	// 1: b
	// 2: c
}

func ExampleInterceptor() {
	ctx, stop := context.WithCancel(context.Background()) // in a service, use signal.NotifyContext
	defer stop()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}); err != nil {
		log.Fatal(err)
	}

	logCalls := func(ctx context.Context, d *consumer.Delivery, next func(context.Context) error) error {
		err := next(ctx)
		fmt.Printf("group %s, %d message, error %v\n", d.Group, len(d.Messages), err)
		return err
	}
	c, err := consumer.NewPush(cluster.Config(), consumer.PushOptions{
		Group: "billing", Start: rocketmq.Earliest(), Interceptors: []consumer.Interceptor{logCalls},
	})
	if err != nil {
		log.Fatal(err)
	}
	bill := func(context.Context, *rocketmq.Received) error {
		stop()
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: bill}); err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: group billing, 1 message, error <nil>
}
