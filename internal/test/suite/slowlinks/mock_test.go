package slowlinks

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestMain(m *testing.M) { testrun.Main(m) }

func TestOnTheMock(t *testing.T) {
	for name, body := range Bodies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.InBubble(t, mockbroker.Options{}, body)
		})
	}
}
