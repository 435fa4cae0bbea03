package protocol

import (
	"fmt"
	"testing"

	"github.com/rocketmq/rocketmq"
)

func BenchmarkUnmarshalRoute(b *testing.B) {
	var route TopicRoute
	for i := range 8 {
		name := fmt.Sprint("broker-", i)
		route.Brokers = append(route.Brokers, BrokerData{Name: name, Cluster: "DefaultCluster", Addrs: BrokerAddrs{0: "192.0.2.1:10911", 1: "192.0.2.2:10911"}})
		route.Queues = append(route.Queues, QueueData{Broker: name, Perm: 6, ReadQueues: 8, WriteQueues: 8})
	}
	benchmarkUnmarshal(b, route)
}

func BenchmarkUnmarshalHeartbeat(b *testing.B) {
	sub, err := NewSubscription("orders", rocketmq.Tags("paid", "sent"), 1798368081127)
	if err != nil {
		b.Fatal(err)
	}
	group := ConsumerData{Group: "billing", From: FromLastOffset, Type: ConsumePush, Model: Clustering, Subscriptions: []Subscription{sub, sub}}
	benchmarkUnmarshal(b, Heartbeat{ClientID: "192.0.2.1@1", Consumers: []ConsumerData{group}})
}

func benchmarkUnmarshal[T any](b *testing.B, body T) {
	data := Marshal(body)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Unmarshal[T](data); err != nil {
			b.Fatal(err)
		}
	}
}
