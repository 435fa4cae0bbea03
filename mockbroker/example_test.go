package mockbroker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func ExampleCluster_Advance() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // in a test, use Run
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))

	reminder := &rocketmq.Message{Topic: "reminders", Body: []byte("pay"), DelayLevel: rocketmq.DelayLevelFor(2 * time.Hour)}
	if _, err := p.Send(ctx, reminder); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(cluster.Scheduled("reminders")), "waiting,", len(cluster.Messages("reminders")), "visible")

	cluster.Advance(2 * time.Hour)
	fmt.Println(len(cluster.Scheduled("reminders")), "waiting,", len(cluster.Messages("reminders")), "visible")
	// Output:
	// 1 waiting, 0 visible
	// 0 waiting, 1 visible
}

func ExampleServer_Inject() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // in a test, use Run
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	p, err := producer.New(cluster.Config(), producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))

	busy := cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Times: 2, Effect: mockbroker.Busy})
	if _, err := p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("first")}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored after", busy.Hits(), "refusals")

	cluster.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.NotDurable})
	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("second")})
	fmt.Println("not durable:", errors.Is(err, rocketmq.ErrNotDurable))
	// Output:
	// stored after 2 refusals
	// not durable: true
}
