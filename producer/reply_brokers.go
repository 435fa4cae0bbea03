package producer

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/internal/cluster"
)

// replyBrokersTimeout is how long Request waits for the connections on which its reply could arrive.
const replyBrokersTimeout = time.Second

// replyBrokers connects a requester to the brokers that could forward its reply. A Java consumer sends a reply through
// any master of the cluster, and that master can forward it only if the requester is connected.
type replyBrokers struct {
	cluster *cluster.Client

	// mu guards all and listedAt. It is held during I/O, so that other requests wait until the first has connected.
	mu       sync.Mutex
	all      []*cluster.Broker
	listedAt time.Time
}

// connect connects to every master of the clusters that have the topic. It ignores failures, because a reply from this
// library does not need these connections: it goes through the broker that stored the request.
func (r *replyBrokers) connect(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, replyBrokersTimeout)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()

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
