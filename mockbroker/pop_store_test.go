package mockbroker_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/mockbroker"
)

// fillStoreByPopAndRecall leaves one of everything that format 2 adds.
func fillStoreByPopAndRecall(t *testing.T, dir string) {
	c, w := start(t, mockbroker.Options{Dir: dir})
	w.sendAll("retried")
	w.pop()
	c.Advance(invisible)
	w.pop()
	w.sendAll("acked", "hidden", "changed", "suspended")
	msgs := w.pop()
	w.ok(ack(msgs[0]))
	w.change(msgs[2], invisible)
	w.ok(change(msgs[3], invisible, true))
	w.sendAll("not popped")
	w.ok(w.sendTimed("recalled", time.Hour))
	w.sendTimed("timed", time.Hour)
	w.ok(protocol.NewCommand(protocol.ReqSetRequestMode, nil, protocol.Marshal(protocol.RequestMode{Group: group, Topic: topic, Mode: protocol.ModePop})))
	require.NoError(t, c.Close())
}

// checkStoreOfPopAndRecall expects what fillStoreByPopAndRecall left, however long ago.
func checkStoreOfPopAndRecall(t *testing.T, dir string) {
	c := mockbroker.Run(t, mockbroker.Options{Dir: dir, Retention: 100 * 365 * 24 * time.Hour})
	w := connect(t, c.Broker(0))
	c.Advance(2 * time.Hour)

	var got []popped
	for _, m := range w.pop() {
		got = append(got, popped{body: m.body, reconsumes: m.reconsumes})
	}
	assert.ElementsMatch(t, []popped{
		{body: "retried", reconsumes: 2}, {body: "hidden", reconsumes: 1}, {body: "changed", reconsumes: 1},
		{body: "suspended"}, {body: "not popped"}, {body: "timed"},
	}, got)
	query := protocol.AssignmentQuery{Group: group, Topic: topic, Model: protocol.Broadcasting}
	assert.Contains(t, string(w.ok(protocol.NewCommand(protocol.ReqQueryAssignment, nil, protocol.Marshal(query))).Body), `"mode":"POP"`)
}

func TestAFolderCarriesPoppedAndRecalledMessagesToTheNextCluster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fillStoreByPopAndRecall(t, dir)
	checkStoreOfPopAndRecall(t, dir)
}

// The files were written by fillStoreByPopAndRecall with format 2. They are never rewritten.
func TestAStoreOfFormat2Opens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "format-2"))))
	checkStoreOfPopAndRecall(t, dir)
}

func TestAStoreHasFormat1UntilAPopOrARecallNeedsMore(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*wire){
		"pop":    func(w *wire) { w.pop() },
		"recall": func(w *wire) { w.ok(w.sendTimed("x", time.Hour)) },
	} {
		dir := t.TempDir()
		format := func() string {
			text, err := os.ReadFile(filepath.Join(dir, "broker-a", "format"))
			require.NoError(t, err)
			return string(text)
		}
		_, w := start(t, mockbroker.Options{Dir: dir})
		w.sendAll("x")
		w.sendTimed("y", time.Hour)
		assert.Equal(t, "mockbroker store 1\n", format(), name)
		use(w)
		assert.Equal(t, "mockbroker store 2\n", format(), name)
	}
}

func TestAReceiptAndItsDeadlineOutliveAClusterWhoseClockWasAdvanced(t *testing.T) {
	t.Parallel()
	opts := mockbroker.Options{Dir: t.TempDir()}
	c, w := start(t, opts)
	w.sendAll("acked", "hidden")
	c.Advance(24 * time.Hour)
	msgs := w.pop()
	require.NoError(t, c.Close())

	c, w = start(t, opts)
	assert.Empty(t, w.pop())
	w.ok(ack(msgs[0]))
	c.Advance(invisible)
	assert.Equal(t, []string{"hidden"}, poppedBodies(w.pop()))
}

func TestAPopThatAKillCutShortLeavesNoSecondCopy(t *testing.T) {
	t.Parallel()
	opts := mockbroker.Options{Dir: t.TempDir()}
	c, w := start(t, opts)
	w.sendAll("x")
	w.pop()
	require.NoError(t, c.Close())
	journal := filepath.Join(opts.Dir, "broker-a", "state")
	info, err := os.Stat(journal)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(journal, info.Size()-1)) // tears the last line, which moves the offset

	c, w = start(t, opts)
	w.ok(ack(w.pop()[0]))
	c.Advance(invisible)
	assert.Empty(t, w.pop())
}

// Progress is the time of the last timer that fired. A recalled one stores no message that would keep the clock there.
func TestATimerOutlivesAClusterThatWasAdvancedPastARecall(t *testing.T) {
	t.Parallel()
	opts := mockbroker.Options{Dir: t.TempDir()}
	c, w := start(t, opts)
	w.ok(w.sendTimed("recalled", 24*time.Hour))
	c.Advance(25 * time.Hour)
	require.NoError(t, c.Close())

	c, w = start(t, opts)
	w.sendTimed("kept", time.Hour)
	require.NoError(t, c.Close())

	c, _ = start(t, opts)
	c.Advance(2 * time.Hour)
	assert.Equal(t, []string{"kept"}, bodies(c.Messages(topic)))
}
