package rolling_test

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/chaos/rolling"
	"github.com/rocketmq/rocketmq/internal/test/suite/deploy"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) {
	rolling.Library().Serve()
	testrun.Main(m)
}

func TestRollingRestartRepeatsAndMissesNothing(t *testing.T) {
	_, env := mockenv.Start(t, mockenv.Options(mockbroker.V5))
	deploy.RepeatsAndMissesNothing(t, env)
}
