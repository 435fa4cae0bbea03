package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/programs"
)

func TestExamplesPass(t *testing.T) {
	t.Parallel()
	examples := programs.Build(t, "../../../examples")
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { examples.RunAll(t, h.NameServers...) })
}
