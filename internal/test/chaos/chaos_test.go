package chaos

import (
	"context"
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

var seed = flag.Uint64("seed", 1, "decides the faults of the short run")

func TestMain(m *testing.M) {
	ServeMember()
	testrun.Main(m)
}

func runOnMock(t *testing.T, opts Options) *Report {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	opts.Progress = t.Output()
	report, err := RunOnMock(ctx, mockbroker.V5, opts)
	require.NoError(t, err)
	t.Log(report)
	return report
}

func TestGuaranteesHoldThroughFaults(t *testing.T) {
	t.Parallel()
	messages := testrun.Size(400, 1000)
	report := runOnMock(t, Options{Seed: *seed, Plan: ShortPlan(*seed), Messages: messages, Rate: testrun.Size(150, 200)})
	require.NoError(t, report.Err())
	require.Equal(t, 11, report.Faults)
	require.GreaterOrEqual(t, report.Acknowledged, messages)
	require.Positive(t, report.RolledBack)
	require.Positive(t, report.Committed)
}

func TestGuaranteesHoldThroughFailoversDrainsAndFreezes(t *testing.T) {
	t.Parallel()
	bursts := testrun.Size(2, 3)
	plan := Plan{bursts: make([][]fault, bursts), timeout: time.Second}
	plan = plan.WithDrainsAndFreezes(*seed, testrun.Size(0, handoverWait)).WithFailovers(*seed)
	messages := testrun.Size(200, 1000)
	groups := testrun.Size([]group{concurrent}, nil) // nil is all of them
	report := runOnMock(t, Options{groups: groups, Seed: *seed, Plan: plan, Messages: messages, Rate: testrun.Size(80, 200)})
	require.NoError(t, report.Err())
	require.Equal(t, 2*bursts, report.Faults)
}

func TestAFaultOnOnePartDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	bursts := testrun.Size(1, 2)
	plan := Plan{timeout: time.Second}.WithLastingFaults(*seed, bursts, 1500*time.Millisecond)
	groups := []group{concurrent, testrun.Size(orderly, pullManual)} // the run on real brokers has all of them
	report := runOnMock(t, Options{groups: groups, Seed: *seed, Plan: plan, Rate: 100})
	require.NoError(t, report.Err())
	require.Equal(t, 2*bursts, report.Faults)
	require.GreaterOrEqual(t, report.Spared, bursts*queuesPerBroker)
}

func TestOrderByKeyHoldsThroughFaults(t *testing.T) {
	t.Parallel()
	var restarts []fault
	for i := range members {
		restarts = append(restarts, fault{kind: restart, target: target{member, i}, after: time.Duration(i) * 400 * time.Millisecond})
	}
	plan := ShortPlan(*seed)
	crashes := plan.bursts[:1]
	plan.bursts = slices.Concat([][]fault{restarts}, testrun.Size(crashes, plan.bursts))
	report := runOnMock(t, Options{ByKey: true, Seed: *seed, Plan: plan, Rate: 400})
	require.NoError(t, report.Err())
	require.Positive(t, report.CaughtUp)
}

func TestGuaranteesHoldWithPop(t *testing.T) {
	t.Parallel()
	// Both faults leave messages hidden that no member has.
	quick := Plan{timeout: time.Second, bursts: [][]fault{{
		{kind: kill, target: target{role: member}},
		{kind: loseThenCut, target: target{role: broker}, length: 300 * time.Millisecond},
	}}}
	report := runOnMock(t, Options{Pop: true, Seed: *seed, Plan: testrun.Size(quick, ShortPlan(*seed)), Messages: 300, Rate: 200})
	require.NoError(t, report.Err())
	require.GreaterOrEqual(t, report.Acknowledged, 300)
}

func TestCheckerCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	only := func(k kind, r role) Plan {
		return Plan{bursts: [][]fault{{{kind: k, target: target{role: r}, length: time.Second}}}}
	}
	lasting := func(k kind, r role) Plan {
		return Plan{bursts: [][]fault{{{kind: k, target: target{role: r}, length: time.Second, lasting: true}}}}
	}
	// A replica may happen to copy the offsets just before one failover, but not before three.
	failovers := Plan{bursts: slices.Repeat(only(failover, broker).bursts, 3)}
	cases := map[string]struct {
		Options
		group  group
		broken rule
	}{
		"committing early":                     {Options{bug: commitEarly, Plan: only(restart, member), patience: time.Second}, broadcast, noLoss},
		"acknowledging a failure":              {Options{bug: ackFailures, Messages: 150, patience: time.Second}, popSingly, noLoss},
		"committing what was rolled back":      {Options{bug: commitRolledBack, Messages: 400}, concurrent, noPhantom},
		"calling an unknown outcome a failure": {Options{bug: unknownAsNotStored, Plan: only(loseThenCut, broker)}, concurrent, noPhantom},
		"sending a batch back to front":        {Options{bug: reverseBatches, Messages: 150}, orderly, keyOrder},
		"running orderly handlers at once":     {Options{bug: orderlyAsConcurrent, Messages: 150}, orderly, oneHandler},
		"ignoring the keys":                    {Options{bug: ignoreKeys, Messages: 150}, byKey, oneCallPerKey},
		"ignoring the OrderKey":                {Options{bug: ignoreOrderKey, Messages: 150}, byKey, keysInParallel},
		"committing early, by key":             {Options{bug: commitEarly, Plan: only(restart, member), patience: time.Second}, byKeyBroadcast, noLoss},
		"staying paused after an error":        {Options{bug: stayPaused, Plan: only(kill, broker), stallLimit: 2 * time.Second}, concurrent, noStall},
		"trusting its own commits":             {Options{bug: trustOwnCommits, Plan: failovers, stallLimit: 8 * time.Second}, concurrent, noSetback},
		"waiting behind another topic":         {Options{bug: waitBehindBacklog, Plan: lasting(slowHandlers, topic), stallLimit: 3 * time.Second}, concurrent, noSpread},
		"waiting for a silent broker":          {Options{bug: waitForAllBrokers, Plan: lasting(silence, broker), stallLimit: 2 * time.Second}, concurrent, noSpread},
	}
	// The runs mostly wait, so they do not queue up for a core as parallel tests would.
	var runs sync.WaitGroup
	names := testrun.Size([]string{"committing early", "sending a batch back to front", "ignoring the keys"}, slices.Collect(maps.Keys(cases)))
	for _, name := range names {
		c := cases[name]
		runs.Go(func() {
			t.Run(name, func(t *testing.T) {
				c.groups, c.Rate = []group{c.group}, 80
				c.ByKey = c.group.hasOrderKey()
				c.Pop = c.group.pops()
				require.ErrorContains(t, runOnMock(t, c.Options).Err(), string(c.broken))
			})
		})
	}
	runs.Wait()
}
