package footprint

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) {
	Serve()
	testrun.Main(m)
}

func TestIdleClientsAreQuietAndGrowNoFasterThanTheirQueues(t *testing.T) {
	const (
		pullPeriod = 5 * time.Second
		fewTopics  = 10
		growth     = 10
	)
	var (
		small, large Usage
		runs         errgroup.Group
	)
	sizes := map[*Usage]int{&small: fewTopics, &large: growth * fewTopics}
	for u, topics := range sizes {
		cluster, env := mockenv.Start(t, mockenv.Options(mockbroker.V5))
		var counters []*mockbroker.Injection
		for _, s := range []*mockbroker.Server{cluster.NameServer(0), cluster.Broker(0), cluster.Broker(1)} {
			counters = append(counters, s.Inject(mockbroker.Fault{}))
		}
		ctx := testenv.Context(t)
		runs.Go(func() (err error) {
			*u, err = Measure(ctx, env, topics, pullPeriod+time.Second, func() (n int) {
				for _, c := range counters {
					n += c.Hits()
				}
				return n
			})
			return err
		})
	}
	require.NoError(t, runs.Wait())
	t.Logf("small: %+v\nlarge: %+v", small, large)

	require.Empty(t, small.Log)
	require.LessOrEqual(t, large.Bytes, growth*small.Bytes)
	require.LessOrEqual(t, large.Goroutines, growth*small.Goroutines)
	// Where the window cuts each timer is chance, so both sizes are held to the same allowance for each queue.
	for u, topics := range sizes {
		queues, periods := topics*QueuesPerTopic, int(u.Idle/pullPeriod)+1
		require.Positive(t, u.Requests)
		require.LessOrEqual(t, u.Requests, periods*queues*3/2)
	}
}
