package interop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/programs"
)

func TestExamplesPass(t *testing.T) {
	t.Parallel()
	examples := programs.Build(t, "../../../examples")
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		if h.V5 {
			examples.RunAll(t, h.NameServers...)
			return
		}
		examples.Without("pop").RunAll(t, h.NameServers...)
		out, err := examples.Run(t, "pop", h.NameServers...)
		require.Error(t, err)
		require.Contains(t, out, "POP needs RocketMQ 5.1.4 or later")
	})
}
