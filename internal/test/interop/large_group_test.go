package interop

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

var groupSize = flag.Int("consumer.members", 0, "the size of the group that restarts by quarters; if given, the test also limits how long a message waits")

func TestConsumerGroupRestartsByQuarters(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) {
		if *groupSize == 0 {
			// Other tests load the machine, so nothing here may depend on its speed.
			consuming.RestartByQuarters(t, h, 12, consumer.PushOptions{CommitInterval: time.Second, HandoverWait: testenv.Patience})
			return
		}
		// These are the library's defaults, which the harness would replace.
		h.Config.RequestTimeout = 0
		longestWait := consuming.RestartByQuarters(t, h, *groupSize, consumer.PushOptions{CommitInterval: time.Second})
		assert.LessOrEqual(t, longestWait, 5*time.Second)
	})
}
