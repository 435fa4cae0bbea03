package lock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The tests of locks shorten these periods, so they do not show that the defaults fit a broker.
func TestTheDefaultLeaseEndsBeforeABrokersLock(t *testing.T) {
	const brokersLock = time.Minute
	periods := DefaultTiming()
	assert.Less(t, 2*periods.Renew, periods.Lease, "one renewal may fail")
	assert.Less(t, periods.Lease+time.Second, periods.Expiry, "a cancelled call has time to return")
	assert.Less(t, periods.Expiry, brokersLock)
}
