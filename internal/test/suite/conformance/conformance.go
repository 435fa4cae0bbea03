// Package conformance pins down what RocketMQ's servers answer. Its cases spell out request codes, field names and
// bodies, so that they share no mistake with the code under test, and the same cases run on the mock and on real
// RocketMQ.
package conformance

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// cases maps a behaviour's name to its check, which is given a new connection to broker-a.
type cases map[string]func(*client)

// Coverage is what a run did.
type Coverage struct {
	Cases                        int
	BrokerCodes, NameServerCodes map[int32]bool // the request codes that were sent

	mu sync.Mutex
}

// Run runs every case as a subtest. The cluster needs two brokers, and a real one's delay levels: the cases share it
// and wait in real time.
func Run(t *testing.T, h *harness.Harness) *Coverage {
	return run(t, h, manyAtOnce, func(c *client) { c.configureTopic(nil).ok() }, map[string]cases{
		"json": jsonCases, "boolean": booleanCases,
		"frame": frameCases, "route": routeCases, "send": sendCases, "batch": batchCases, "pull": pullCases,
		"filter": filterCases, "offset": offsetCases, "member": memberCases, "lock": lockCases, "delay": delayCases,
		"retry": retryCases, "transaction": transactionCases, "admin": adminCases, "query": queryCases, "relay": relayCases,
		"config": configCases, "stats": statsCases,
		"pop": popCases, "revive": reviveCases, "ack": ackCases, "batch ack": batchAckCases, "recall": recallCases,
		"assignment": assignmentCases, "mode": modeCases, "notification": notificationCases,
	})
}

// How many cases run at the same time. They mostly wait, so that can be more than t.Parallel would allow.
const (
	manyAtOnce = 24
	oneAtATime = 1
)

func run(t *testing.T, h *harness.Harness, concurrency int, prepare func(*client), areas map[string]cases) *Coverage {
	coverage := &Coverage{BrokerCodes: map[int32]bool{}, NameServerCodes: map[int32]bool{}}
	var running errgroup.Group
	running.SetLimit(concurrency)
	for _, area := range slices.Sorted(maps.Keys(areas)) {
		for _, name := range slices.Sorted(maps.Keys(areas[area])) {
			coverage.Cases++
			running.Go(func() error {
				t.Run(area+"/"+name, func(t *testing.T) {
					c := dial(h.For(t), h.Brokers[0].Addr, coverage, coverage.BrokerCodes)
					prepare(c)
					areas[area][name](c)
				})
				return nil
			})
		}
	}
	_ = running.Wait() // failures go to t
	return coverage
}
