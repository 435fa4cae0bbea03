package store

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

var orders = Queue{Topic: "orders"}

func record(q Queue, body string, properties ...string) *protocol.Record {
	r := &protocol.Record{Topic: []byte(q.Topic), QueueID: int32(q.ID), Body: []byte(body)}
	for i := 0; i < len(properties); i += 2 {
		r.Properties = protocol.AppendProperty(r.Properties, properties[i], properties[i+1])
	}
	return r
}

// A reopenableStore is a store that a test can close and open again.
type reopenableStore struct {
	*Store
	t   *testing.T
	dir string
}

func newReopenableStore(t *testing.T, opts Options) *reopenableStore {
	t.Parallel()
	r := &reopenableStore{t: t, dir: t.TempDir()}
	var err error
	r.Store, err = Open(r.dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return r
}

func (r *reopenableStore) reopen() {
	require.NoError(r.t, r.Close())
	s, err := Open(r.dir, r.opts)
	require.NoError(r.t, err)
	r.Store = s
}

// beforeAndAfterReopening checks the same things of the live store and of the recovered one.
func (r *reopenableStore) beforeAndAfterReopening(check func()) {
	check()
	r.reopen()
	check()
}

func (r *reopenableStore) add(at int64, rec *protocol.Record) *protocol.Record {
	require.NoError(r.t, r.Append(at, rec))
	return rec
}

func (r *reopenableStore) rangeIs(q Queue, first, end int64) {
	r.t.Helper()
	gotFirst, gotEnd := r.Range(q)
	assert.Equal(r.t, [2]int64{first, end}, [2]int64{gotFirst, gotEnd})
}

func bodiesIn(t require.TestingT, data []byte) (bodies []string) {
	for len(data) > 0 {
		var r protocol.Record
		size, err := r.Decode(data)
		require.NoError(t, err)
		bodies, data = append(bodies, string(r.Body)), data[size:]
	}
	return bodies
}

func readAll(t require.TestingT, s *Store, q Queue) []string {
	first, _ := s.Range(q)
	batch, err := s.Read(q, first, Selection{MaxCount: math.MaxInt, MaxBytes: math.MaxInt, MaxScan: 1 << 30})
	require.NoError(t, err)
	return bodiesIn(t, batch.Records)
}

func (r *reopenableStore) find(key string, from, to int64, limit int) []string {
	data, err := r.Find(orders.Topic, key, from, to, limit)
	require.NoError(r.t, err)
	return bodiesIn(r.t, data)
}

func TestQueuesKeepTheirOrderAcrossPagesAndSegments(t *testing.T) {
	r := newReopenableStore(t, Options{SegmentBytes: 20_000})
	want := map[Queue][]string{}
	for i := range 5 * pageEntries {
		q := Queue{"orders", i % 3 / 2}
		assert.EqualValues(t, len(want[q]), r.add(1, record(q, strconv.Itoa(i))).QueueOffset)
		want[q] = append(want[q], strconv.Itoa(i))
	}
	r.beforeAndAfterReopening(func() {
		assert.Greater(t, len(r.log.segments), 5)
		assert.Equal(t, []Queue{{"orders", 0}, {"orders", 1}}, r.Queues("orders"))
		for q, bodies := range want {
			assert.Equal(t, bodies, readAll(t, r.Store, q))
			assert.Less(t, len(r.queues[q].tail), pageSize, "full pages belong on disk")
		}
	})
}

func TestARecordIsReadBackInRocketMQsLayout(t *testing.T) {
	r := newReopenableStore(t, Options{})
	r.add(1, record(orders, "first"))
	rec := r.add(2, record(orders, "second", "TAGS", "A"))
	batch, err := r.Read(orders, 1, Selection{MaxScan: 1})
	require.NoError(t, err)
	assert.Equal(t, rec.Append(nil), batch.Records)
}

func TestOnlyTheStartOfARecordIsALogOffset(t *testing.T) {
	r := newReopenableStore(t, Options{})
	inner := record(orders, "inner")
	inner.LogOffset = 88 // where the body of the first record starts
	outer := r.add(1, record(orders, string(inner.Append(nil))))
	for at := int64(-1); at <= int64(outer.Size()); at++ {
		_, err := r.At(at)
		assert.Equal(t, at == 0, err == nil, "offset %d", at)
	}
}

func TestReadStopsAtEachLimit(t *testing.T) {
	r := newReopenableStore(t, Options{})
	var size int
	for _, tag := range strings.Split("A B A A B A", " ") {
		size = r.add(1, record(orders, tag, "TAGS", tag)).Size()
	}
	isB := func(hash int32) bool { return hash == 'B' }
	for name, c := range map[string]struct {
		sel   Selection
		count int
		next  int64
	}{
		"count":        {Selection{MaxCount: 2, MaxBytes: 1e6, MaxScan: 9}, 2, 2},
		"bytes":        {Selection{MaxCount: 9, MaxBytes: 3 * size, MaxScan: 9}, 3, 3},
		"first always": {Selection{MaxCount: 9, MaxBytes: 1, MaxScan: 9}, 1, 1},
		"scan":         {Selection{MaxCount: 9, MaxBytes: 1e6, MaxScan: 4, Tag: isB}, 1, 4},
		"record":       {Selection{MaxCount: 9, MaxBytes: 1e6, MaxScan: 9, Record: func(r *protocol.Record) bool { return r.Body[0] == 'A' }}, 4, 6},
	} {
		batch, err := r.Read(orders, 0, c.sel)
		require.NoError(t, err)
		assert.Len(t, bodiesIn(t, batch.Records), c.count, name)
		assert.Equal(t, c.next, batch.Next, name)
	}
}

func TestStoreTimesNeverFallAndCanBeSearched(t *testing.T) {
	r := newReopenableStore(t, Options{})
	for _, at := range []int64{10, 20, 15, 30} {
		r.add(at, record(orders, "x"))
	}
	r.beforeAndAfterReopening(func() {
		for at, want := range map[int64]int64{0: 0, 10: 0, 11: 1, 20: 1, 21: 3, 31: 4} {
			got, err := r.Search(orders, at)
			require.NoError(t, err)
			assert.Equal(t, want, got, "time %d", at)
		}
	})
}

func TestKeysAreFoundWithinATimeRange(t *testing.T) {
	r := newReopenableStore(t, Options{})
	for i := range 3 * pageEntries {
		r.add(int64(i), record(orders, strconv.Itoa(i), "KEYS", fmt.Sprintf("all k%d", i%300), "UNIQ_KEY", fmt.Sprint("id", i)))
	}
	r.beforeAndAfterReopening(func() {
		assert.Equal(t, []string{"7", "307", "607"}, r.find("k7", 0, 1000, 64))
		assert.Equal(t, []string{"307"}, r.find("k7", 8, 606, 64))
		assert.Equal(t, []string{"499", "500"}, r.find("all", 0, 500, 2))
		assert.Equal(t, []string{"42"}, r.find("id42", 0, 1000, 64))
		assert.Empty(t, r.find("none", 0, 1000, 64))
	})
}

func TestExpiryDeletesWholeSegmentsAndKeepsOffsets(t *testing.T) {
	r := newReopenableStore(t, Options{SegmentSpan: time.Second})
	idle := Queue{Topic: "idle"}
	r.add(1, record(idle, "old"))
	for range 2 * pageEntries {
		r.add(500, record(orders, "old", "KEYS", "k"))
	}
	r.add(5000, record(orders, "new", "KEYS", "k"))

	require.NoError(t, r.Expire(500))
	r.rangeIs(idle, 0, 1)

	require.NoError(t, r.Expire(501))
	assert.NotEmpty(t, r.pages.free, "the pages of expired entries are for reuse")
	r.beforeAndAfterReopening(func() {
		r.rangeIs(idle, 1, 1)
		r.rangeIs(orders, 2*pageEntries, 2*pageEntries+1)
		assert.Equal(t, []string{"new"}, r.find("k", 0, 9999, 64))
		_, err := r.At(0)
		assert.ErrorIs(t, err, ErrNoRecord)
	})

	logEnd, _ := r.Newest()
	require.NoError(t, r.Expire(5001))
	r.reopen()
	next := r.add(6000, record(orders, "next"))
	assert.Equal(t, [2]int64{2*pageEntries + 1, logEnd}, [2]int64{next.QueueOffset, next.LogOffset})
	segments, err := filepath.Glob(filepath.Join(r.dir, "*.log"))
	require.NoError(t, err)
	assert.Len(t, segments, 1)
}

func TestADroppedTopicStartsAgainAndStaysDropped(t *testing.T) {
	r := newReopenableStore(t, Options{})
	r.add(1, record(orders, "old"))
	r.add(1, record(Queue{"orders", 1}, "old"))
	require.NoError(t, r.DropTopic("orders"))
	r.add(2, record(orders, "new"))
	r.beforeAndAfterReopening(func() {
		assert.Equal(t, []string{"new"}, readAll(t, r.Store, orders))
		assert.Equal(t, []Queue{orders}, r.Queues("orders"))
	})
}

func TestNamesAndQueuesCostNoFiles(t *testing.T) {
	r := newReopenableStore(t, Options{})
	before, err := os.ReadDir(r.dir)
	require.NoError(t, err)
	topics := []string{"../escape", "a|b", "Case", "case", "CON", `c:\x`}
	for i := range 6000 {
		r.add(1, record(Queue{topics[i%len(topics)], i}, topics[i%len(topics)]))
	}
	r.reopen()
	after, err := os.ReadDir(r.dir)
	require.NoError(t, err)
	assert.Len(t, after, len(before))
	assert.Equal(t, []string{"case"}, readAll(t, r.Store, Queue{"case", 3}))
}

func TestStateSurvivesReopeningAndCompaction(t *testing.T) {
	r := newReopenableStore(t, Options{})
	require.NoError(t, r.State.Set("t", "odd\n\"key\"", "值\n"))
	require.NoError(t, r.State.Set("t", "gone", "x"))
	require.NoError(t, r.State.Set("t", "gone", ""))
	for i := range staleLines + 100 {
		require.NoError(t, r.State.Set("t", "counter", strconv.Itoa(i)))
	}
	r.beforeAndAfterReopening(func() {
		assert.Equal(t, map[string]string{"odd\n\"key\"": "值\n", "counter": strconv.Itoa(staleLines + 99)}, r.State.Table("t"))
		assert.Less(t, r.State.size, int64(10_000))
	})
}

func TestASecondOpenIsRefused(t *testing.T) {
	r := newReopenableStore(t, Options{})
	_, err := Open(r.dir, Options{})
	assert.ErrorContains(t, err, filepath.Join(r.dir, "lock"))
}

func TestDamageAfterOpeningIsAnErrorAndNotAMessage(t *testing.T) {
	r := newReopenableStore(t, Options{})
	r.add(1, record(orders, "x"))
	_, err := r.log.last().file.WriteAt([]byte{0xFF}, 16) // the user's flag, which RocketMQ's own CRC leaves out
	require.NoError(t, err)
	_, err = r.Get(orders, 0)
	assert.ErrorIs(t, err, ErrDamaged)
}
