package task

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALifetimeEndsInThreeSteps(t *testing.T) {
	life := NewLifetime()
	ended := func() []bool { return []bool{life.Closing(), life.Draining.Err() != nil, life.Ended()} }
	life.BeginClose()
	assert.Equal(t, []bool{true, false, false}, ended())
	life.EndDraining()
	assert.Equal(t, []bool{true, true, false}, ended())
	life.End()
	assert.Equal(t, []bool{true, true, true}, ended())
}

func TestALifetimeWaitsForItsGoroutinesAndStartsNoneAfterItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life := NewLifetime()
		began := time.Now()
		require.True(t, life.Go(func() { time.Sleep(time.Minute) }))
		life.End()
		assert.False(t, life.Go(func() { time.Sleep(time.Hour) }))
		<-life.Stopped()
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestWhileOpenEndsWhenCloseBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life := NewLifetime()
		ctx, cancel := life.WhileOpen(t.Context())
		defer cancel()
		require.NoError(t, ctx.Err())
		life.BeginClose()
		synctest.Wait()
		assert.Error(t, ctx.Err())
	})
}

func TestAnEventWakesEveryWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			event Event
			ready atomic.Bool
			woken atomic.Int32
		)
		for range 3 {
			go func() {
				assert.NoError(t, event.Await(t.Context(), ready.Load))
				woken.Add(1)
			}()
		}
		event.Notify()
		synctest.Wait()
		assert.Zero(t, woken.Load())

		ready.Store(true)
		event.Notify()
		synctest.Wait()
		assert.EqualValues(t, 3, woken.Load())
	})
}

func TestAnEventMissesNoChangeThatComesWhileItAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var event Event
		asked := 0
		assert.NoError(t, event.Await(t.Context(), func() bool {
			asked++
			event.Notify()
			return asked == 2
		}))
	})
}

func TestWaitsPreferTheirConditionToAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	closed := make(chan struct{})
	close(closed)
	for range 20 {
		require.NoError(t, AwaitClosed(ctx, closed))
	}
	assert.ErrorIs(t, AwaitClosed(ctx, make(chan struct{})), context.Canceled)

	for _, await := range []func(context.Context, func() bool) error{new(Event).Await, NewSignal().Await} {
		assert.NoError(t, await(ctx, func() bool { return true }))
		assert.ErrorIs(t, await(ctx, func() bool { return false }), context.Canceled)
	}
}

func TestACoalescerGivesEachRunWhatCameDuringTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs [][]int
		c := NewCoalescer(NewLifetime(), func(items []int) {
			time.Sleep(time.Second)
			runs = append(runs, items)
		})
		c.Add(1)
		synctest.Wait()
		c.Add(2)
		<-c.Add(3)
		synctest.Wait()
		<-c.Add(4) // after its goroutine has ended
		assert.Equal(t, [][]int{{1}, {2, 3}, {4}}, runs)
	})
}

func TestItemsThatComeWhileACoalescerLingersShareTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs [][]int
		c := NewCoalescer(NewLifetime(), func(items []int) { runs = append(runs, items) })
		c.Linger = func() { time.Sleep(time.Second) }
		c.Add(1)
		synctest.Wait()
		<-c.Add(2)
		assert.Equal(t, [][]int{{1, 2}}, runs)
	})
}
