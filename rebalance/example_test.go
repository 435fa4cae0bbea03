package rebalance_test

import (
	"fmt"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/rebalance"
)

// A consumer calls Assign itself; pass the strategy in its options.
func ExampleCircle() {
	in := rebalance.Input{Topic: "orders", Members: []string{"alpha", "beta"}}
	for id := range 3 {
		in.Queues = append(in.Queues, rocketmq.Queue{Topic: "orders", Broker: "broker-a", ID: id})
	}
	for _, in.Self = range in.Members {
		share, _ := rebalance.Circle().Assign(in)
		fmt.Println(in.Self, share)
	}
	// Output:
	// alpha [orders/broker-a/0 orders/broker-a/2]
	// beta [orders/broker-a/1]
}
