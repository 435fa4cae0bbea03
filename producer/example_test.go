package producer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func ExampleProducer_Send() {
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

	for _, step := range []string{"created", "paid"} {
		// Messages with the same ShardingKey go to one queue, in order.
		res, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", ShardingKey: "order-1042", Body: []byte(step)})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(step, "has the offset", res.Offset)
	}
	// Output:
	// created has the offset 0
	// paid has the offset 1
}

func ExampleProducer_SendAsync() {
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

	done := func(_ producer.Result, err error) { fmt.Println("stored:", err == nil) }
	if err := p.SendAsync(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")}, done); err != nil {
		log.Fatal(err)
	}
	if err := p.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: stored: true
}

// A batch is not atomic, so each message has its own error.
func ExampleProducer_SendBatch() {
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

	_, err = p.SendBatch(ctx, []*rocketmq.Message{
		{Topic: "orders", Body: []byte("one coffee")},
		{Topic: "orders"}, // a message needs a body
	})
	var failed *producer.BatchError
	if errors.As(err, &failed) {
		for i, err := range failed.Errs {
			fmt.Printf("message %d is stored: %t\n", i, err == nil)
		}
	}
	// Output:
	// message 0 is stored: true
	// message 1 is stored: false
}

func ExampleProducer_SendTransaction() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	var committed sync.Map // a real program needs a durable store; see package sqltx
	check := func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
		if _, found := committed.Load(m.ID); found {
			return producer.TxCommit, nil
		}
		return producer.TxUnknown, nil // the work may still be running
	}
	p, err := producer.New(cluster.Config(), producer.Options{Group: "bank", Topics: []string{"credits"}, CheckTransaction: check})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))

	debit := func(_ context.Context, half producer.Result) (producer.TxState, error) {
		committed.Store(half.ID, true) // together with the work
		return producer.TxCommit, nil
	}
	_, err = p.SendTransaction(ctx, &rocketmq.Message{Topic: "credits", Body: []byte("50 for Bob")}, debit)
	fmt.Println("committed:", err == nil)
	// Output: committed: true
}
