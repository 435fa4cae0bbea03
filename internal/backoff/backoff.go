// Package backoff spaces out attempts.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay is the pause after that many failures in a row. It doubles from first up to limit, less up to a quarter at
// random, so that clients which failed together do not return together.
func Delay(failures int, first, limit time.Duration) time.Duration {
	d := first
	for ; failures > 1 && d < limit; failures-- {
		d *= 2
	}
	d = min(d, limit)
	return d - rand.N(d/4+1)
}

// Sleep waits for d, or returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
