package interop

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/suite/programs"
)

func TestExamplesPass(t *testing.T) {
	t.Parallel()
	examples := programs.Build(t, "../../../examples")
	OnBothLines(t, func(t *testing.T, f Fixture) { examples.RunAll(t, f.NameServers...) })
}
