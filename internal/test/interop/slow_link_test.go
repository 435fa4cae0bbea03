package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/slowlinks"
)

// These clients have the default RequestTimeout. So the test runs alone, where no starting JVM keeps a broker silent.
func TestSlowLinks(t *testing.T) {
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { h.Run(t, slowlinks.Bodies) })
}
