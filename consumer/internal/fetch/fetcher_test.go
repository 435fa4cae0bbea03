package fetch_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/budget"
	"github.com/rocketmq/rocketmq/consumer/internal/fault"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

func TestAQueueReadsAheadBySixteenPullsAtMost(t *testing.T) {
	withFetcher(t, 64*mib, func(t *testing.T, r *fakedFetcher) {
		r.serve()
		assert.Equal(t, upTo(16*pullSize), r.buffered())
		require.True(t, r.look().stalled)
		resumeAt := r.look().resumeAt

		r.change(func() { r.demand.Backlog = resumeAt + 1 })
		assert.Empty(t, r.underWay())
		r.change(func() { r.demand.Backlog = resumeAt })
		assert.Equal(t, []int64{16 * pullSize}, r.underWay())
		assert.False(t, r.look().stalled)
	})
}

func TestTheWindowFollowsTheMessagesTheBatchAndTheShare(t *testing.T) {
	for name, test := range map[string]struct{ bodyBytes, batchSize, queues, atLeast, atMost int }{
		"large messages stop at a MiB":    {100 * kib, 1, 1, 7, 10},
		"two batches fit all the same":    {100 * kib, 10, 1, 17, 20},
		"other queues keep their share":   {100 * kib, 10, 100, 4, 6},
		"one message fits into any share": {100 * kib, 1, 10000, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, 64*mib, func(t *testing.T, r *fakedFetcher) {
				for range test.queues - 1 {
					r.budget.Open(budget.Group{})
				}
				r.record = ofSize(test.bodyBytes)
				r.change(func() { r.demand.BatchSize = test.batchSize })
				r.give(r.first(), 1)
				r.consume()
				r.serve()
				assert.GreaterOrEqual(t, r.look().demand.Backlog, test.atLeast)
				assert.LessOrEqual(t, r.look().demand.Backlog, test.atMost)
			})
		})
	}
}

func TestPullsGoAheadByTheStrideAndAreTakenInOrder(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		require.Equal(t, []int64{0}, r.underWay())
		r.give(r.first(), 3) // the broker gives less than was asked for
		require.Equal(t, []int64{3, 6, 9, 12, 15, 18, 21, 24}, r.underWay())

		r.give(r.look().pulls[1], 3)
		assert.Equal(t, upTo(3), r.buffered())
		r.give(r.first(), 3)
		assert.Equal(t, upTo(9), r.buffered())
		assert.Equal(t, []int64{9, 12, 15, 18, 21, 24, 27, 30}, r.underWay())
	})
}

func TestNoPullGoesAheadBeyondTheEnd(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.end = 14
		r.give(r.first(), 4)
		assert.Equal(t, []int64{4, 8}, r.underWay())
	})
}

func TestNoPullGoesAheadWhereAFilterLeavesGaps(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.reply(r.first(), &fetch.Response{Body: r.record(2), PullResponse: protocol.PullResponse{NextOffset: 9, MaxOffset: r.end}})
		assert.Equal(t, []int64{9}, r.underWay())
	})
}

func TestAPullThatFallsShortCostsNoMessageAndNoBytes(t *testing.T) {
	for name, spoil := range map[string]func(*fakedFetcher){
		"fewer messages": func(r *fakedFetcher) { r.give(r.first(), 1) },
		"no message":     func(r *fakedFetcher) { r.give(r.first(), 0) },
		"a failure":      func(r *fakedFetcher) { r.reply(r.first(), nil) },
		"a new attempt":  func(r *fakedFetcher) { r.MoveTo(4) },
		"a pause": func(r *fakedFetcher) {
			r.change(func() { r.demand.Paused = true })
			r.serve()
			r.change(func() { r.demand.Paused = false })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
				r.end = 24
				r.give(r.first(), 4)
				require.Greater(t, r.budget.Used(), r.look().bytes, "the pulls under way have reserved bytes")

				spoil(r)
				r.serve()
				assert.Equal(t, upTo(24), r.buffered())
				assert.Equal(t, r.look().bytes, r.budget.Used())
				assert.Zero(t, r.look().failures, "a failure does not count while other pulls are under way")
			})
		})
	}
}

func TestOnlyAnIdleQueueOfAWorkingBrokerIsLongPolled(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.end = 5
		assert.False(t, r.first().Hold, "the first pull")
		r.give(r.first(), 4)
		assert.False(t, r.first().Hold, "a message is known to wait")
		r.give(r.first(), 1)
		r.consume()
		assert.EqualValues(t, 3, r.first().Offset, "the check of an earlier message")
		r.give(r.first(), 1)
		assert.True(t, r.first().Hold)
		assert.Zero(t, r.budget.Used(), "a held pull reserves nothing")

		r.reply(r.first(), nil)
		assert.Equal(t, 1, r.look().failures)
		assert.Empty(t, r.underWay(), "a pause follows a failure")
		time.Sleep(time.Second)
		assert.False(t, r.first().Hold, "after a failure")
	})
}

func TestAQuietQueueIsCheckedAtMostEveryTenSecondsAndNeverWithALargeMessage(t *testing.T) {
	for bodyBytes, want := range map[int]int{10: 6, 100 * kib: 0} {
		withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
			r.record = ofSize(bodyBytes)
			checks := 0
			for r.end = 1; r.end <= 60; r.end++ {
				r.give(r.first(), 1)
				r.consume()
				if r.first().Offset < r.end {
					checks++
					r.give(r.first(), 1)
				}
				time.Sleep(time.Second)
			}
			assert.Equal(t, want, checks)
		})
	}
}

func TestABrokerThatAnswersAtOnceWithNothingIsAskedSlowly(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.end = 0
		for range 9 { // one more than may be under way together
			r.give(r.first(), 0)
		}
		assert.Empty(t, r.underWay())

		time.Sleep(5 * time.Second) // the next pull is held
		r.give(r.first(), 0)
		assert.Equal(t, []int64{0}, r.underWay())
	})
}

func TestAnAnswerThatDoesNotFitIsPulledAgainOnceItDoes(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		// Four times the average size is too little for these, because the average is rounded down.
		r.record = func(offset int64) []byte { return ofSize(int(offset))(offset) }
		refund := r.occupy(mib)
		r.give(r.first(), 4)
		assert.Empty(t, r.buffered())
		assert.Empty(t, r.underWay())
		assert.Negative(t, r.look().resumeAt)

		refund()
		p := r.first()
		defer r.occupy(mib - r.budget.Used())()
		r.give(p, 4)
		assert.Equal(t, upTo(4), r.buffered(), "the pull had reserved what it needed")
	})
}

func TestAPausedQueueStopsWaitingForTheBudget(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		refund := r.occupy(mib)
		r.give(r.first(), 4)
		r.change(func() { r.demand.Paused = true })
		refund()
		assert.Empty(t, r.underWay())
		assert.Zero(t, r.budget.Used())
	})
}

func TestTheEndOfAStalledQueueIsRefreshedUnlessThatIsDenied(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		r.serve()
		r.change(func() { r.demand.Paused = true }) // or it would ask for a reset, and wait for the answer
		require.Equal(t, r.end, r.look().knownEnd)
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 2002, r.look().knownEnd, "every two seconds")

		r.change(func() { r.endErr = assert.AnError })
		time.Sleep(4 * time.Second)
		assert.Equal(t, 4, r.look().endAsked)
		assert.EqualValues(t, fetch.UnknownEnd, r.look().knownEnd)

		r.change(func() { r.endErr = rocketmq.ErrDenied })
		time.Sleep(time.Minute)
		assert.Equal(t, 5, r.look().endAsked)
	})
}

func TestAMovedOffsetIsAFaultUnlessItIsAReset(t *testing.T) {
	for name, test := range map[string]struct {
		oldest int64
		remark string
		faults int
	}{
		"in range":                 {0, "", 0},
		"out of range":             {50, "", 1},
		"out of range, by a reset": {50, "OFFSET_RESET", 0},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
				r.give(r.first(), 4)
				moved := protocol.PullResponse{NextOffset: 60, MinOffset: test.oldest, MaxOffset: r.end}
				r.reply(r.first(), &fetch.Response{Code: protocol.PullOffsetMoved, Remark: test.remark, PullResponse: moved})
				assert.Equal(t, []int64{60}, r.underWay())
				assert.Len(t, r.reports.Of(fault.OpPull), test.faults)
			})
		})
	}
}

func TestAMessageFromAnotherMasterHasTheOneBeforeItCheckedAtOnce(t *testing.T) {
	withFetcher(t, mib, func(t *testing.T, r *fakedFetcher) {
		storedBy := func(host string) func(int64) []byte {
			return func(offset int64) []byte {
				return encode(offset, protocol.Record{StoreHost: netip.MustParseAddrPort(host)})
			}
		}
		r.record = storedBy("127.0.0.1:1")
		r.give(r.first(), pullSize)
		r.record = storedBy("127.0.0.1:2")
		for range 2 * pullSize {
			if r.first().Count == 1 {
				break
			}
			r.give(r.first(), pullSize)
			r.consume()
		}
		assert.Equal(t, []int64{pullSize - 1}, r.underWay())
	})
}

func TestAFullBufferStillLearnsOfAReset(t *testing.T) {
	for name, test := range map[string]struct {
		bodyBytes int
		asksAtEnd bool
	}{
		"small messages": {10, false},
		"large messages": {100 * kib, true},
	} {
		t.Run(name, func(t *testing.T) {
			withFetcher(t, 64*mib, func(t *testing.T, r *fakedFetcher) {
				r.record = ofSize(test.bodyBytes)
				r.serve()
				require.Empty(t, r.underWay())
				buffered := r.buffered()

				time.Sleep(7 * time.Second)
				wantOffset := buffered[len(buffered)-1]
				if test.asksAtEnd {
					wantOffset = r.look().knownEnd
				}
				require.Equal(t, []int64{wantOffset}, r.underWay())
				r.give(r.first(), 1)
				assert.Equal(t, buffered, r.buffered(), "the answer is only looked at")
				assert.Empty(t, r.underWay())

				time.Sleep(7 * time.Second)
				moved := protocol.PullResponse{NextOffset: 1, MaxOffset: r.end}
				r.reply(r.first(), &fetch.Response{Code: protocol.PullOffsetMoved, Remark: "OFFSET_RESET", PullResponse: moved})
				assert.EqualValues(t, 1, r.look().demand.Offset)
			})
		})
	}
}
