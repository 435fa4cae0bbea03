package producer

import (
	"context"
	"time"

	"github.com/rocketmq/rocketmq/internal/cluster"
)

// replyBrokersTimeout is how long Request waits for the connections on which its reply could arrive.
const replyBrokersTimeout = time.Second

// replyBrokers connects a requester to the brokers that could forward its reply. A Java consumer sends a reply through
// any master of the cluster, and that master can forward it only if the requester is connected.
type replyBrokers struct {
	cluster *cluster.Client

	// turn holds a token while a request uses the fields below. That includes I/O, so that other requests wait until
	// the first has connected.
	turn     chan struct{}
	all      []*cluster.Broker
	listedAt time.Time
}

func newReplyBrokers(client *cluster.Client) *replyBrokers {
	return &replyBrokers{cluster: client, turn: make(chan struct{}, 1)}
}

// connect connects to every master of the clusters that have the topic. It ignores failures, because a reply from this
// library does not need these connections: it goes through the broker that stored the request.
func (r *replyBrokers) connect(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, replyBrokersTimeout)
	defer cancel()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return
	}

	// Only the call that lists the brokers waits for its connections. So a broker that is down does not delay every call.
	var wait time.Duration
	if time.Since(r.listedAt) > r.cluster.Config().RouteRefresh {
		brokers, err := r.cluster.AllBrokers(ctx)
		if err == nil {
			r.all = brokers
		}
		r.listedAt = time.Now()
		wait = replyBrokersTimeout
	}

	hasTopic := map[string]bool{} // by cluster name
	for _, b := range r.cluster.Cached(topic).Brokers {
		hasTopic[b.Cluster] = true
	}
	for _, b := range r.all {
		if hasTopic[b.Cluster] && b.Master != "" {
			_, _ = r.cluster.Connect(ctx, b.Master, wait)
		}
	}
}
