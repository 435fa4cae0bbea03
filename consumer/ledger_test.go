package consumer

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The model is the set of offsets that are done with: handled, handed back, or filtered out.
func TestThePositionNeverPassesUnfinishedWorkAndReachesTheEnd(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		filtered := rapid.SliceOfN(rapid.Bool(), 1, 120).Draw(t, "filtered")
		end := int64(len(filtered))
		var (
			done           = slices.Clone(filtered)
			used           int
			inFlight, kept []ref
			floor          int64
			l              = ledger{refund: func(bytes int) { used -= bytes }}
		)
		fetch := func(n int64) {
			var slots []slot
			next := min(l.next+n, end)
			for offset := l.next; offset < next; offset++ {
				if !filtered[offset] {
					slots = append(slots, slot{offset: offset})
				}
			}
			used += 100
			l.add(slots, 100, next, time.Time{})
		}
		pick := func(from *[]ref) ref {
			i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
			r := (*from)[i]
			*from = slices.Delete(*from, i, i+1)
			return r
		}
		finish := func(r ref) {
			if l.finish(r); !r.b.dropped {
				require.False(t, done[r.slot().offset], "offset %d was delivered after it was finished", r.slot().offset)
				done[r.slot().offset] = true
			}
		}
		when := func(possible func() bool, act func()) func(*rapid.T) {
			return func(*rapid.T) {
				if possible() {
					act()
				}
			}
		}
		running := func() bool { return len(inFlight) > 0 }
		t.Repeat(map[string]func(*rapid.T){
			"fetch":                     func(t *rapid.T) { fetch(rapid.Int64Range(1, 9).Draw(t, "count")) },
			"take":                      when(func() bool { return l.waiting > 0 }, func() { inFlight = append(inFlight, l.take()) }),
			"handled or sent back":      when(running, func() { finish(pick(&inFlight)) }),
			"failed, and not sent back": when(running, func() { r := pick(&inFlight); l.park(r); kept = append(kept, r) }),
			"retry is due":              when(func() bool { return len(kept) > 0 }, func() { l.revive(pick(&kept)) }),
			"pause":                     func(*rapid.T) { l.unread() },
			"seek": when(func() bool { return rapid.IntRange(0, 9).Draw(t, "rarely") == 9 }, func() {
				floor = rapid.Int64Range(0, end).Draw(t, "to")
				l.reset(floor)
				copy(done, filtered)
			}),
			"": func(t *rapid.T) {
				position := l.position()
				require.GreaterOrEqual(t, position, floor, "the position went back")
				require.NotContains(t, done[floor:position], false, "the position passed unfinished work")
				require.Equal(t, len(inFlight), l.inFlight)
				floor = position
			},
		})

		for _, r := range kept {
			l.revive(r)
		}
		for _, r := range inFlight {
			finish(r)
		}
		for fetch(end); l.waiting > 0; {
			finish(l.take())
		}
		require.Equal(t, end, l.position())
		require.NotContains(t, done[floor:], false)
		require.Zero(t, used)
		require.Empty(t, l.batches)
	})
}

func TestTheBudgetServesItsLineInTurn(t *testing.T) {
	b := budget{limit: 100}
	require.True(t, b.take(80, 0))
	large, small := &claim{bytes: 150, wake: make(chan struct{}, 1)}, &claim{bytes: 10, wake: make(chan struct{}, 1)}
	b.enqueue(large)
	b.enqueue(small)
	assert.False(t, small.granted || b.take(10, 0), "nothing new passes the line")

	b.refund(80)
	assert.True(t, large.granted, "alone, it may exceed the limit")
	assert.False(t, small.granted)
	b.withdraw(large)
	assert.True(t, small.granted)
	assert.Equal(t, 10, b.used)
}
