package rolling_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/chaos/rolling"
	"github.com/rocketmq/rocketmq/internal/test/suite/deploy"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) {
	rolling.Library().Serve()
	rolling.IgnoringKeys().Serve()
	rolling.SkippingCatchUp().Serve()
	rolling.WithholdingAcks().Serve()
	testrun.Main(m)
}

func TestRollingRestartRepeatsAndMissesNothing(t *testing.T) {
	t.Parallel()
	_, env := mockenv.Start(t, mockenv.Options(mockbroker.V5))
	deploy.RepeatsAndMissesNothing(t, env)
}

func runWithPop(t *testing.T, p rolling.Program, restarts int) rolling.Result {
	_, env := mockenv.Start(t, mockenv.Options(mockbroker.V5))
	c := rolling.PopCase(p.Client())
	c.Rate, c.Restarts, c.Pause, c.Timeouts = 150, restarts, 100*time.Millisecond, testenv.Patience
	result, err := c.Run(testenv.Context(t), env)
	require.NoError(t, err)
	t.Log(result)
	require.Positive(t, result.Messages)
	return result
}

func TestRollingRestartWithPopRepeatsAndMissesNothing(t *testing.T) {
	t.Parallel()
	result := runWithPop(t, rolling.Library(), 3)
	require.Zero(t, result.Duplicates)
	require.Zero(t, result.Misses)
}

func runByKey(t *testing.T, p rolling.Program, restarts int) rolling.Result {
	_, env := mockenv.Start(t, mockenv.Options(mockbroker.V5))
	c := rolling.Cases(p.Client())[2]
	require.True(t, c.ByKey)
	c.Restarts, c.Pause = restarts, 200*time.Millisecond
	result, err := c.Run(testenv.Context(t), env)
	require.NoError(t, err)
	t.Log(result)
	require.Error(t, result.Err())
	return result
}

func TestARunByKeyCatchesIgnoredKeys(t *testing.T) {
	t.Parallel()
	require.Positive(t, runByKey(t, rolling.IgnoringKeys(), 0).Keys.Overlaps)
}

func TestARunByKeyCatchesADrainThatDoesNotCatchUp(t *testing.T) {
	t.Parallel()
	require.Positive(t, runByKey(t, rolling.SkippingCatchUp(), 3).Duplicates)
}

func TestARunWithPopCatchesMissingAcknowledgements(t *testing.T) {
	t.Parallel()
	require.Positive(t, runWithPop(t, rolling.WithholdingAcks(), 1).Duplicates)
}
