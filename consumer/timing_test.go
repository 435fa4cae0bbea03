package consumer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The tests of locks shorten these periods, so they do not show that the defaults fit a broker.
func TestTheDefaultLeaseEndsBeforeABrokersLock(t *testing.T) {
	const brokersLock = time.Minute
	periods := defaultTiming()
	assert.Less(t, 2*periods.renew, periods.lease, "one renewal may fail")
	assert.Less(t, periods.lease+periods.tick, periods.lockTTL)
	assert.Less(t, periods.lockTTL, brokersLock)
}
