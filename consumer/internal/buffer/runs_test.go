package buffer

import (
	"flag"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/fetch"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A pollingModel drives a ledger as a Pull with ManualCommit does, and knows each unfinished message.
type pollingModel struct {
	ledger          ledger
	waiting, polled map[int64]dispatch.Ticket // by offset
}

func receivedAt(offset int64) *rocketmq.Received {
	return &rocketmq.Received{Offset: offset, LogOffset: 100 * offset, StoredAt: time.UnixMilli(offset)}
}

func (m *pollingModel) fetch(t *rapid.T) {
	var msgs []protocol.Pulled
	next := m.ledger.next
	for i, gap := range rapid.SliceOfN(rapid.SampledFrom([]int64{0, 0, 0, 1, 70, maxGap + 1}), 1, 6).Draw(t, "gaps") {
		next += gap
		msgs = append(msgs, protocol.Pulled{Received: *receivedAt(next)})
		m.waiting[next] = m.ledger.nextTicket + dispatch.Ticket(i)
		next++
	}
	m.ledger.add(m.ledger.newChunk(fetch.Fetched{Messages: msgs}, time.Time{}), next)
}

func (m *pollingModel) poll(t *rapid.T) {
	for range min(rapid.IntRange(1, 12).Draw(t, "max"), len(m.waiting)) {
		e := m.ledger.order.first()
		require.Equal(t, slices.Min(slices.Collect(maps.Keys(m.waiting))), e.offset)
		m.ledger.move(e, running)
		m.ledger.move(e, polled)
		m.polled[e.offset] = m.waiting[e.offset]
		delete(m.waiting, e.offset)
	}
	m.ledger.foldPolled(2)
}

// draw returns a polled message, or one beside it that may be in any state or may not exist.
func (m *pollingModel) draw(t *rapid.T) (msg *rocketmq.Received, isPolled bool) {
	offsets := append(slices.Sorted(maps.Keys(m.polled)), 0)
	offset := rapid.SampledFrom(offsets).Draw(t, "offset") + rapid.SampledFrom([]int64{0, 0, 0, 1, -1}).Draw(t, "beside")
	_, isPolled = m.polled[offset]
	return receivedAt(offset), isPolled
}

func (m *pollingModel) commit(t *rapid.T) {
	msg, isPolled := m.draw(t)
	require.Equal(t, isPolled, m.ledger.finishPolled(msg))
	delete(m.polled, msg.Offset)
}

func (m *pollingModel) failToSendBack(t *rapid.T) {
	msg, isPolled := m.draw(t)
	e := m.ledger.polledAt(msg.Offset)
	if e == nil {
		e = m.ledger.unfold(msg)
	}
	require.Equal(t, isPolled, e != nil)
	if isPolled {
		require.Equal(t, m.polled[msg.Offset], e.ticket)
		require.Same(t, e, m.ledger.byTicket(e.ticket))
		m.ledger.move(e, waiting)
		m.waiting[msg.Offset] = e.ticket
		delete(m.polled, msg.Offset)
	}
}

func (m *pollingModel) pause(*rapid.T) {
	m.ledger.rewind()
	maps.DeleteFunc(m.waiting, func(offset int64, _ dispatch.Ticket) bool { return offset >= m.ledger.next })
}

func (m *pollingModel) seek(t *rapid.T) {
	if rapid.IntRange(0, 9).Draw(t, "rarely") == 9 {
		m.ledger.discard(0)
		clear(m.waiting)
		clear(m.polled)
	}
}

func (m *pollingModel) check(t *rapid.T) {
	unfinished := slices.Concat(slices.Collect(maps.Keys(m.waiting)), slices.Collect(maps.Keys(m.polled)), []int64{m.ledger.next})
	require.Equal(t, slices.Min(unfinished), m.ledger.position())
	require.Equal(t, len(m.polled), m.ledger.inFlight())
	require.Equal(t, len(m.waiting), m.ledger.backlog())
}

func TestFoldingChangesNeitherThePositionNorWhichMessagesArePolled(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		m := &pollingModel{waiting: map[int64]dispatch.Ticket{}, polled: map[int64]dispatch.Ticket{}}
		m.ledger = ledger{order: AnyOrder(), refund: func(int) {}}
		for range 4 {
			m.fetch(t)
			m.poll(t)
		}
		t.Repeat(map[string]func(*rapid.T){
			"fetch": m.fetch, "poll": m.poll, "commit": m.commit, "fail to send back": m.failToSendBack,
			"pause": m.pause, "seek": m.seek, "": m.check,
		})
		for _, offset := range slices.Sorted(maps.Keys(m.polled)) {
			require.True(t, m.ledger.finishPolled(receivedAt(offset)))
			delete(m.polled, offset)
			m.check(t)
		}
		require.Empty(t, m.ledger.runs)
	})
}

// pollEvery returns a ledger in which every nth offset up to end is polled and folded.
func pollEvery(n, end int64) *ledger {
	l := &ledger{order: AnyOrder(), refund: func(int) {}}
	for offset := n; offset <= end; offset += n {
		l.add(l.newChunk(fetch.Fetched{Messages: []protocol.Pulled{{Received: *receivedAt(offset)}}}, time.Time{}), offset+1)
		l.move(l.order.first(), polled)
		l.foldPolled(0)
	}
	return l
}

func TestAFiltersGapsCostABitEachUntilTheRunHasPassedThem(t *testing.T) {
	l := pollEvery(2, 6400)
	assert.Empty(t, l.chunks)
	require.Len(t, l.runs, 1)
	assert.Len(t, l.runs[0].gaps, 100)

	for offset := int64(2); offset <= 3200; offset += 2 {
		l.finishPolled(receivedAt(offset))
	}
	assert.Len(t, l.runs[0].gaps, 50)
	offset, storedAtMillis, _ := l.oldest()
	assert.EqualValues(t, 3202, offset)
	assert.EqualValues(t, 3200, storedAtMillis, "the age follows the commits")
}

func TestAFoldedMessageWithAnotherLogOffsetIsNotSentBack(t *testing.T) {
	l := pollEvery(1, 3)
	assert.Nil(t, l.unfold(&rocketmq.Received{Offset: 2}))
	assert.NotNil(t, l.unfold(receivedAt(2)))
}

func TestALargePollIsStillFinishedByTheNextPoll(t *testing.T) {
	b, n := newBuffer(t, func(o *Options) { o.Subscription.Handler = &dispatch.Handler{BatchSize: math.MaxInt} })
	n.fetch(slices.Repeat([]string{"t"}, 2*maxPolledEntries)...)
	msgs := n.take()
	b.MarkPolled(msgs)
	b.Finish(msgs)
	assert.EqualValues(t, 2*maxPolledEntries, n.position())
}
