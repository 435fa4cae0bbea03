package rocketmq

import (
	"slices"
	"time"
)

var delayLevels = [...]time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute,
	6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

// DelayLevelFor returns the lowest level that waits at least d, by a broker's default table: 1 s, 5 s, 10 s, 30 s,
// each minute from 1 to 10, 20 m, 30 m, 1 h and 2 h. It returns 0 if d is not positive, and 18 if d is over 2 h.
func DelayLevelFor(d time.Duration) int {
	if d <= 0 {
		return 0
	}
	i, _ := slices.BinarySearch(delayLevels[:], d)
	return min(i+1, len(delayLevels))
}
