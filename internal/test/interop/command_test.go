package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
)

// TestASecuredCluster runs the same scripts with access control.
func TestCommandScripts(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { scripts.Run(t, scripts.Shared(h, nil)) })
}
