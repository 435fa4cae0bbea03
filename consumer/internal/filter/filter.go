// Package filter turns a user's rocketmq.Filter into what heartbeats and pulls carry, and makes the checks that a
// broker leaves to its clients.
package filter

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/part"
	"github.com/rocketmq/rocketmq/internal/filtercheck"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Filter is one subscription's. It is safe for concurrent use.
type Filter struct {
	// Wire does not change once the Filter is in use.
	Wire protocol.Subscription
	tags map[string]bool // nil unless tags are named

	mu         sync.Mutex      // guards acceptedBy
	acceptedBy map[string]bool // the names of the brokers that have compiled the SQL
}

// New validates f for a topic, which is given with its namespace.
func New(wireTopic string, f rocketmq.Filter) (*Filter, error) {
	wire, err := protocol.NewSubscription(wireTopic, f, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	if err := filtercheck.Text(wire); err != nil {
		return nil, err
	}
	compiled := &Filter{Wire: wire, acceptedBy: map[string]bool{}}
	if len(wire.Tags) > 0 {
		compiled.tags = part.SetOf(wire.Tags)
	}
	return compiled, nil
}

// Supersede raises f's version above old's, because a broker only takes a filter whose version is higher.
// Call it before f is in use.
func (f *Filter) Supersede(old *Filter) {
	f.Wire.Version = max(f.Wire.Version, old.Wire.Version+1)
}

// MatchesTag reports whether a message with this tag passes. The broker compares only the hashes of tags, so it may
// send a message that does not.
func (f *Filter) MatchesTag(tag string) bool { return f.tags == nil || f.tags[tag] }

// CheckWith has the broker at addr compile an SQL filter, unless it has done so before. This must come before the
// first pull, because in a pull, SQL that does not compile lets every message pass.
func (f *Filter) CheckWith(ctx context.Context, env *part.Env, broker, addr string) error {
	if f.Wire.Type != protocol.ExpressionSQL || f.isAcceptedBy(broker) {
		return nil
	}
	if err := filtercheck.OnBroker(ctx, env.Cluster, broker, addr, env.WireGroup(), f.Wire); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.acceptedBy[broker] = true
	return nil
}

func (f *Filter) isAcceptedBy(broker string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.acceptedBy[broker]
}
