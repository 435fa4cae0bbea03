package interop_test // package transfers imports interop

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/interop"
	"github.com/rocketmq/rocketmq/internal/test/interop/transfers"
)

// The senders and consumers of this test are this binary, which then runs no test.
func init() { transfers.ServeChild() }

// This is a short form of cmd/transfers.
func TestTransfersSurviveKills(t *testing.T) {
	t.Parallel()
	interop.OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		report, err := transfers.Run(ctx, h.Env, transfers.Options{Transfers: 300, Rate: 30, Kills: 6, Cuts: 2, Seed: 1, Progress: t.Output()})
		require.NoError(t, err)
		t.Log(report)
		require.NoError(t, report.Err())
		require.GreaterOrEqual(t, report.Debits, 300)
		require.Positive(t, report.Checks())
	})
}
