package buffer

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A ledgerModel drives a ledger, and keeps the set of offsets that are done with: handled, sent back or filtered out.
type ledgerModel struct {
	t      *rapid.T
	ledger ledger

	filtered, done      []bool // by offset
	floor               int64  // the position may not be below this
	charged             int
	inFlight, retryWait []*entry
}

func (m *ledgerModel) fetch(count int64) {
	var msgs []protocol.Pulled
	next := min(m.ledger.next+count, int64(len(m.filtered)))
	for offset := m.ledger.next; offset < next; offset++ {
		if !m.filtered[offset] {
			msgs = append(msgs, protocol.Pulled{Received: rocketmq.Received{Offset: offset}})
		}
	}
	m.charged += 100
	c := m.ledger.newChunk(fetch.Fetched{Messages: msgs, Bytes: 100}, time.Time{})
	for i := range c.entries {
		e := &c.entries[i]
		e.key = keyHash(e.offset % 4)
		e.hasKey = e.offset%7 != 0
	}
	m.ledger.add(c, next)
}

// take starts the next message, if the order allows one.
func (m *ledgerModel) take() bool {
	e := m.ledger.order.first()
	if e != nil {
		m.ledger.order.beginCall()
		m.ledger.move(e, running)
		m.inFlight = append(m.inFlight, e)
	}
	return e != nil
}

// pick removes any one entry from a list that is not empty.
func (m *ledgerModel) pick(from *[]*entry) *entry {
	i := rapid.IntRange(0, len(*from)-1).Draw(m.t, "which")
	e := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return e
}

func (m *ledgerModel) finish(e *entry) {
	require.Same(m.t, e, m.ledger.byTicket(e.ticket))
	m.ledger.move(e, finished)
	if !e.chunk.discarded {
		require.False(m.t, m.done[e.offset], "offset %d was delivered after it was finished", e.offset)
		m.done[e.offset] = true
	}
}

func (m *ledgerModel) retry(e *entry) {
	if e.state == retryWait { // a seek has finished the others
		e.hasKey = true
		m.ledger.move(e, waiting)
	}
}

func (m *ledgerModel) actions() map[string]func(*rapid.T) {
	withOneOf := func(list *[]*entry, act func(*entry)) func(*rapid.T) {
		return func(*rapid.T) {
			if len(*list) > 0 {
				act(m.pick(list))
			}
		}
	}
	return map[string]func(*rapid.T){
		"fetch":                func(t *rapid.T) { m.fetch(rapid.Int64Range(1, 9).Draw(t, "count")) },
		"take":                 func(*rapid.T) { m.take() },
		"handled or sent back": withOneOf(&m.inFlight, m.finish),
		"released":             withOneOf(&m.inFlight, func(e *entry) { m.ledger.move(e, waiting) }),
		"failed, and not sent back": withOneOf(&m.inFlight, func(e *entry) {
			m.ledger.move(e, retryWait)
			m.retryWait = append(m.retryWait, e)
		}),
		"retry is due": withOneOf(&m.retryWait, m.retry),
		"pause":        func(*rapid.T) { m.ledger.rewind() },
		"seek": func(t *rapid.T) {
			if rapid.IntRange(0, 9).Draw(t, "rarely") == 9 {
				m.floor = rapid.Int64Range(0, int64(len(m.filtered))).Draw(t, "to")
				m.ledger.discard(m.floor)
				copy(m.done, m.filtered)
			}
		},
		"": func(t *rapid.T) {
			position := m.ledger.position()
			require.GreaterOrEqual(t, position, m.floor, "the position went back")
			require.NotContains(t, m.done[m.floor:position], false, "the position passed unfinished work")
			require.Equal(t, len(m.inFlight), m.ledger.inFlight())
			require.Equal(t, m.charged, m.ledger.bytes())
			m.floor = position
		},
	}
}

func TestThePositionNeverPassesUnfinishedWorkAndReachesTheEnd(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	eachKey := func() order { return newByKey() }
	for name, order := range map[string]Order{"any order": AnyOrder, "one at a time": OneAtATime, "by key": eachKey} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			filtered := rapid.SliceOfN(rapid.Bool(), 1, 120).Draw(t, "filtered")
			end := int64(len(filtered))
			m := &ledgerModel{t: t, filtered: filtered, done: slices.Clone(filtered)}
			m.ledger = ledger{order: order(), refund: func(bytes int) { m.charged -= bytes }}
			t.Repeat(m.actions())

			for _, e := range m.retryWait {
				m.retry(e)
			}
			m.fetch(end)
			for len(m.inFlight) > 0 || m.take() {
				m.finish(m.inFlight[0])
				m.inFlight = m.inFlight[1:]
			}
			require.Equal(t, end, m.ledger.position())
			require.NotContains(t, m.done[m.floor:], false)
			require.Zero(t, m.charged)
			require.Zero(t, m.ledger.backlog())
			require.Zero(t, m.ledger.order.startable())
			require.Empty(t, m.ledger.chunks)
			require.Empty(t, m.ledger.leftovers)
		}))
	}
}
