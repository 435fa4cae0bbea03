package harness

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/testenv/mockenv"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// BubbleLimit is when Harness.Ctx ends in a bubble. The clients' timers never stop, so without a limit a test that
// waits in vain would not fail.
const BubbleLimit = 6 * time.Hour

// InBubble runs body inside a testing/synctest bubble, on a mock cluster in memory. Time there moves only while every
// goroutine waits, and then leaps to the next timer. So body may sleep, and may assert exactly when things happen.
//
// The clients keep their default timeouts and periods. body cannot start subtests or call t.Parallel.
func InBubble(t *testing.T, opts mockbroker.Options, body Body) {
	t.Helper()
	opts.InMemory = true
	synctest.Test(t, func(t *testing.T) {
		mock, env := mockenv.Start(t, opts)
		env.Advance = nil
		base := Harness{Env: env, Mock: mock, Config: mock.Config(), Operator: mock.Config(), inBubble: true}
		body(t, base.For(t))
	})
}

// Sleep lets d pass in a bubble, and returns once all that fell due by then has happened.
func Sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func bubbleContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), BubbleLimit)
	t.Cleanup(cancel)
	return ctx
}
