package eventloop_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func ExampleTransport() {
	ctx := context.Background()
	cluster, err := mockbroker.Start(mockbroker.Options{}) // for a real cluster, use a rocketmq.Config
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	transport := eventloop.New()
	defer transport.Close() // after the clients that use it
	cfg := cluster.Config()
	cfg.Transport = transport
	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(context.WithoutCancel(ctx))

	_, err = p.Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("one coffee")})
	fmt.Println("stored:", err == nil)
	// Output: stored: true
}
