package interop

import (
	"slices"
	"testing"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// Mock starts a mock cluster that behaves as the line does, with the delay levels of a real Fixture, for the line's Java client.
func Mock(t *testing.T, line Line) Fixture {
	t.Helper()
	version := mockbroker.V5
	if line == V4 {
		version = mockbroker.V4
	}
	opts := mockenv.Options(version)
	opts.DelayLevels = slices.Repeat([]time.Duration{time.Second}, 18)
	opts.DelayLevels[1] = 3 * time.Second
	_, env := mockenv.Start(t, opts)
	return Fixture{Env: env, Line: line}
}
