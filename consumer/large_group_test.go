package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/consuming"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestALargeGroupRestartsByQuartersWithNoLongWaitAndNoRepeat(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Brokers: 2}, func(t *testing.T, h *harness.Harness) {
		// A broker takes some time for each request, so a member that makes many in a row falls behind.
		for i := range h.Brokers {
			h.Mock.Broker(i).Inject(mockbroker.Fault{Delay: 5 * time.Millisecond})
		}
		longestWait := consuming.RestartByQuarters(t, h, testrun.SizeWithoutRace(12, 100), consumer.PushOptions{})
		assert.LessOrEqual(t, longestWait, 5*time.Second)
	})
}
