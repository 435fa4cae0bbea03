package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/suite/conformance"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, f Fixture) { t.Log(conformance.Run(t, f.Env).Cases, "cases") })
}
