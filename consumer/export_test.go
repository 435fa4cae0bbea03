package consumer

import "time"

// SetLockTiming sets the periods of locks, whose lifetime on the broker is ttl. Call it before Start.
func (c *Push) SetLockTiming(renew, lease, ttl time.Duration) {
	timing := c.core.lockTiming
	timing.Renew = renew
	timing.Lease = lease
	timing.Expiry = ttl
	timing.LateRequests = renew
}

// SetUnlockPatience sets how long Close tries to return a lock. Call it before Start.
func (c *Push) SetUnlockPatience(d time.Duration) { c.core.lockTiming.UnlockFor = d }

// BufferedBytes is how much of the budget is in use.
func (c *Push) BufferedBytes() int { return c.core.budget.Used() }
