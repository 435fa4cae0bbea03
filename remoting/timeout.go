package remoting

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// largeBytes is the size from which a frame counts as data, and no longer as a request or an answer of routine.
	largeBytes = 4 << 10
	// overdueChecks is how many times in each timeout an overdue call looks whether it should still wait.
	overdueChecks = 16
)

// A callClock decides when a call times out. Its times count from the opening of the connection.
type callClock struct {
	timeout time.Duration // zero for none
	began   time.Duration
	written time.Duration // when the socket took the last byte of the request; guarded by Conn.mu

	overdue    bool  // the timeout has passed, and the call waits only because the link is busy
	lastOnTime int32 // the opaque of the newest request at the moment when the call became overdue
}

// age returns the time since the connection was opened.
func (c *Conn) age() time.Duration { return time.Since(c.opened) }

// awaitAnswer waits until k has ended. It ends k itself if ctx ends, or if k times out.
func (c *Conn) awaitAnswer(ctx context.Context, k *call) {
	var check <-chan time.Time
	if k.clock.timeout > 0 {
		k.setTimer(k.clock.began + k.clock.timeout - c.age())
		defer k.timer.Stop()
		check = k.timer.C
	}
	for {
		select {
		case <-k.done:
			return
		case <-ctx.Done():
			c.abandon(k, ctx.Err())
			return
		case <-check:
		}
		wait := c.untilNextCheck(k)
		if wait <= 0 {
			c.abandon(k, context.DeadlineExceeded)
			return
		}
		k.setTimer(wait)
	}
}

func (k *call) setTimer(d time.Duration) {
	if k.timer == nil {
		k.timer = time.NewTimer(d)
	} else {
		k.timer.Reset(d)
	}
}

// untilNextCheck returns how long k may go on waiting before it must ask again. If that is not positive, k has timed out.
func (c *Conn) untilNextCheck(k *call) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	clock := &k.clock
	if k.frame != nil {
		return c.untilStalledLocked(clock)
	}
	now := c.age()
	if left := clock.written + clock.timeout - now; left > 0 {
		return left
	}

	// The answer is overdue. It may be behind data on a slow link, and so may the request. But both directions keep
	// their order, so neither can be behind a request that is made from now on.
	if !clock.overdue {
		clock.overdue = true
		clock.lastOnTime = c.opaque.Load()
	}
	if isAfter(c.newestAnswered, clock.lastOnTime) {
		return 0
	}
	untilSilent := time.Duration(c.lastData.Load()) + clock.timeout - now
	return min(untilSilent, max(clock.timeout/overdueChecks, time.Millisecond))
}

// untilStalledLocked returns how long a request that is not wholly written may go on waiting, if no byte moves.
func (c *Conn) untilStalledLocked(clock *callClock) time.Duration {
	moved := max(clock.began, c.lastWrite, time.Duration(c.lastData.Load()))
	return moved + clock.timeout - c.age()
}

// isAfter compares two opaques, which wrap around.
func isAfter(a, b int32) bool { return a-b > 0 }

// awaitRoom takes that many bytes of room. It gives up if ctx ends, or if the requests ahead stall for clock's timeout.
func (c *Conn) awaitRoom(ctx context.Context, room *semaphore.Weighted, bytes int64, clock callClock) error {
	if ctx.Err() == nil && room.TryAcquire(bytes) {
		return nil
	}
	if clock.timeout == 0 {
		return room.Acquire(ctx, bytes)
	}

	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func() {
		defer stopWaiting()
		c.awaitStall(waiting, clock)
	}()
	err := room.Acquire(waiting, bytes)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return context.DeadlineExceeded
}

// awaitStall returns when ctx ends, or when no byte has moved for clock's timeout.
func (c *Conn) awaitStall(ctx context.Context, clock callClock) {
	for ctx.Err() == nil {
		c.mu.Lock()
		wait := c.untilStalledLocked(&clock)
		c.mu.Unlock()
		if wait <= 0 {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}
