package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/slowlinks"
)

func TestSlowLinks(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { h.Run(t, slowlinks.Bodies) })
}
