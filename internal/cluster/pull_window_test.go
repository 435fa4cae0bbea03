package cluster

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// A modelLink carries the answers to pulls one after another.
type modelLink struct {
	bytesPerSecond int
	roundTrip      time.Duration

	mu          sync.Mutex
	freeAt      time.Time
	longestWait time.Duration // of an answer behind others
}

func (l *modelLink) carry(bytes int) {
	time.Sleep(l.roundTrip)
	l.mu.Lock()
	wait := max(time.Until(l.freeAt), 0)
	l.longestWait = max(l.longestWait, wait)
	took := wait + time.Duration(bytes)*time.Second/time.Duration(l.bytesPerSecond)
	l.freeAt = time.Now().Add(took)
	l.mu.Unlock()
	time.Sleep(took)
}

// drain has 256 pulls at a time ask for answers of that size, for span. It returns the bytes that they got.
func (l *modelLink) drain(w *pullWindow, answerBytes int, span time.Duration) int {
	var total atomic.Int64
	var pulls sync.WaitGroup
	end := time.Now().Add(span)
	for range 256 {
		pulls.Go(func() {
			for time.Now().Before(end) {
				s := w.enter("topic", answerBytes)
				if s.ready != nil {
					<-s.ready
				}
				l.carry(answerBytes)
				w.leave(s, answerBytes, true)
				if time.Now().Before(end) {
					total.Add(int64(answerBytes))
				}
			}
		})
	}
	pulls.Wait()
	return int(total.Load())
}

func TestTheWindowFillsALinkAndNoMore(t *testing.T) {
	const answerBytes, seconds = 200 << 10, 20
	for name, link := range map[string]*modelLink{
		"slow and near": {bytesPerSecond: 500_000, roundTrip: time.Millisecond},
		"slow and far":  {bytesPerSecond: 1_250_000, roundTrip: 200 * time.Millisecond},
		"fast and far":  {bytesPerSecond: 12_500_000, roundTrip: 200 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newPullWindow(time.Now, link.roundTrip)
				got := link.drain(w, answerBytes, seconds*time.Second)
				require.Greater(t, got, link.bytesPerSecond*seconds*9/10)
				require.Less(t, link.longestWait, time.Second)
				require.Zero(t, w.used)
			})
		})
	}
}

func TestTheWindowShrinksWhenTheLinkSlowsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPullWindow(time.Now, 0)
		link := &modelLink{bytesPerSecond: 12_500_000}
		link.drain(w, 50<<10, time.Second)
		require.Greater(t, w.limit, 4<<20)

		link.bytesPerSecond /= 10
		link.drain(w, 50<<10, time.Second)
		require.InDelta(t, link.bytesPerSecond/2, w.limit, 100<<10)
	})
}

func isAdmitted(s *windowShare) bool {
	synctest.Wait()
	select {
	case <-s.ready:
		return true
	default:
		return s.ready == nil
	}
}

func TestAPullStopsCountingWhenItsAnswerIsNotOnTheLink(t *testing.T) {
	t.Run("the link is idle", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			opened := time.Now()
			w := newPullWindow(func() time.Time { return opened }, 0)
			w.enter("late", minWindow)
			<-w.enter("other", 1).ready
			require.Equal(t, idleAfter, time.Since(opened))
		})
	})
	t.Run("a later pull is answered", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := newPullWindow(time.Now, 0)
			w.enter("late", minWindow)
			waiting := w.enter("other", 1)
			time.Sleep(time.Second)
			require.False(t, isAdmitted(waiting), "the link is busy")

			longPoll := w.enter("other", 0)
			require.True(t, isAdmitted(longPoll))
			w.leave(longPoll, 100, true)
			require.True(t, isAdmitted(waiting))
		})
	})
}

func TestTopicsTakeTurnsAndAPullMayGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPullWindow(time.Now, 0)
		running := w.enter("a", minWindow)
		a1, a2, a3 := w.enter("a", minWindow), w.enter("a", minWindow), w.enter("a", minWindow)
		b, c := w.enter("b", minWindow), w.enter("c", minWindow)
		w.leave(a2, 0, false)
		w.leave(b, 0, false)
		for _, next := range []*windowShare{a1, c, a3} {
			require.False(t, isAdmitted(next))
			w.leave(running, 0, false)
			require.True(t, isAdmitted(next))
			running = next
		}
	})
}
