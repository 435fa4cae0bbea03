package rocketmq

import (
	"time"

	"github.com/rocketmq/rocketmq/internal/delay"
)

// DelayLevelFor returns the lowest delay level that waits at least d. It returns 0 if d is not positive, and 18 if d is
// over 2 h.
//
// It uses RocketMQ's default levels, and not Config.DelayLevels. Those are 1 s, 5 s, 10 s, 30 s, each minute from 1 to
// 10, 20 min, 30 min, 1 h and 2 h.
func DelayLevelFor(d time.Duration) int {
	if d <= 0 {
		return 0
	}
	var stock delay.Levels
	return stock.For(d)
}
