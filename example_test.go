package rocketmq_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// Send a message, and consume it.
func Example() {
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
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: "orders", Handler: bill}); err != nil {
		log.Fatal(err)
	}
	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: billing one coffee
}

func ExampleParseURL() {
	cfg, err := rocketmq.ParseURL("rocketmq://key:secret@mq1:9876,mq2/shop")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.NameServers, cfg.Namespace, cfg.Credentials)
	// Output: [mq1:9876 mq2:9876] shop {AccessKey:"key" SecretKey:redacted}
}

func ExampleTags() {
	fmt.Println(rocketmq.Tags("paid", "refunded").Expression())
	// Output: paid || refunded
}

// A delay is rounded up to the next level.
func ExampleDelayLevelFor() {
	fmt.Println(rocketmq.DelayLevelFor(10*time.Second), rocketmq.DelayLevelFor(11*time.Second))
	// Output: 3 4
}
