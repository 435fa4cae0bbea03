package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func Example() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	adm, err := admin.New(cluster.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer adm.Close(context.WithoutCancel(ctx))

	if err := adm.CreateTopic(ctx, "orders", admin.TopicOptions{QueuesPerBroker: 2}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(adm.Queues(ctx, "orders"))
	// Output: [orders/broker-a/0 orders/broker-a/1] <nil>
}

// Make a group skip its backlog, and then undo that.
func ExampleClient_Reset() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	adm, err := admin.New(cluster.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer adm.Close(context.WithoutCancel(ctx))
	if err := adm.CreateTopic(ctx, "orders", admin.TopicOptions{QueuesPerBroker: 1}); err != nil {
		log.Fatal(err)
	}
	if err := adm.CreateGroup(ctx, "billing", admin.GroupOptions{}); err != nil {
		log.Fatal(err)
	}
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}); err != nil {
		log.Fatal(err)
	}
	if _, err := adm.Reset(ctx, "billing", "orders", rocketmq.Earliest()); err != nil {
		log.Fatal(err)
	}

	previous, err := adm.Reset(ctx, "billing", "orders", rocketmq.Latest())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.Committed("billing", "orders"))

	if _, err := adm.SetOffsets(ctx, "billing", previous); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.Committed("billing", "orders"))
	// Output:
	// map[orders/broker-a/0:1]
	// map[orders/broker-a/0:0]
}

// Give today's dead letters another chance.
func ExampleClient_Redrive() {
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
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}); err != nil {
		log.Fatal(err)
	}

	// This consumer makes a dead letter of the message.
	c, err := consumer.NewPull(cluster.Config(), consumer.PullOptions{Group: "billing", Start: rocketmq.Earliest(), MaxAttempts: 1})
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
	msgs, err := c.Poll(ctx, 1)
	if err != nil {
		log.Fatal(err)
	}
	if err := c.SendBack(ctx, msgs[0], errors.New("the bank is down")); err != nil {
		log.Fatal(err)
	}

	adm, err := admin.New(cluster.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer adm.Close(context.WithoutCancel(ctx))
	for letter, err := range adm.DeadLetters(ctx, "billing", time.Now().Add(-24*time.Hour)) {
		if err != nil {
			log.Fatal(err)
		}
		if err := adm.Redrive(ctx, "billing", letter); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("redrove %q, which had failed because %s\n", letter.Body, letter.DeadLetterReason())
	}
	// Output: redrove "one coffee", which had failed because the bank is down
}
