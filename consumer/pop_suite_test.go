package consumer_test

import (
	"testing"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/popping"
	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

func TestPopOnTheMock(t *testing.T) {
	t.Parallel()
	bodies := popping.Bodies()
	bodies["colliding retries stay apart"] = popping.CollidingRetriesStayApart
	bodies["quick failures come again"] = func(t *testing.T, h *harness.Harness) { popping.QuickFailuresComeAgain(t, h, 40) }
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.InBubble(t, mockenv.Options(mockbroker.V5), body)
		})
	}
}

func TestPopNeedsOnlyTwoRights(t *testing.T) {
	t.Parallel()
	type rights = map[string]mockbroker.Right
	root := rocketmq.Credentials{AccessKey: "root-user", SecretKey: "root-secret"}
	member := popping.TwoRights()
	accounts := []mockbroker.Account{
		{AccessKey: root.AccessKey, SecretKey: root.SecretKey, Admin: true},
		{
			AccessKey: member.AccessKey, SecretKey: member.SecretKey,
			Topics: rights{popping.TwoRightsTopic: mockbroker.Subscribe}, Groups: rights{popping.TwoRightsGroup: mockbroker.Subscribe},
		},
	}
	harness.InBubble(t, mockbroker.Options{Accounts: accounts}, func(t *testing.T, h *harness.Harness) {
		popping.WithTwoRights(t, h.With(func(cfg *rocketmq.Config) { cfg.Credentials = root }))
	})
}

func TestPopIsUnsupportedOnV4(t *testing.T) {
	t.Parallel()
	harness.InBubble(t, mockbroker.Options{Version: mockbroker.V4}, func(t *testing.T, h *harness.Harness) {
		popping.IsUnsupported(t, h, "POP needs RocketMQ 5.1.4 or later")
	})
}
