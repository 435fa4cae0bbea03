package consumer

import (
	"time"
)

// SetLockTiming sets the periods of locks, whose lifetime on the broker is ttl. Call it before Start.
func (c *Push) SetLockTiming(renew, lease, ttl time.Duration) {
	c.e.timing = timing{renew: renew, lease: lease, lockTTL: ttl, doubt: renew, tick: renew}
}

// SetUnlockPatience sets how long Close tries to return a lock.
func (c *Push) SetUnlockPatience(d time.Duration) {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	c.e.timing.unlock = d
}

// BufferedBytes is how much of the budget is in use.
func (c *Push) BufferedBytes() int {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	return c.e.budget.used
}

// AssumeQuick puts the workers in the state that a run of quick calls does.
func (c *Push) AssumeQuick() {
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	c.e.dispatch.(*pool).streak = quickStreak
}
