package send

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// The broker refuses one request and takes the later ones, so only the stream can keep a gap out of a key's messages.
func TestNoLineIsStoredBehindAFailedOneOfItsKey(t *testing.T) {
	const lines, keys = 10 * aheadLines, 4
	h := harness.OnMock(t, mockbroker.Options{})
	h.UseNewTopic(keys)
	h.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Skip: 5, Times: 1, Effect: mockbroker.Denied})
	var input strings.Builder
	for n := range lines {
		fmt.Fprintf(&input, `{"sharding_key":"%d","body":"%d"}`+"\n", n%keys, n)
	}
	checker, err := newChecker(h.Config)
	require.NoError(t, err)
	h.CloseWithTest(checker.producer)
	discard := output.NewPrinter(io.Discard)
	app := &cli.App{In: strings.NewReader(input.String()), Out: discard, Err: discard, JSON: true}
	s := stream{app: app, producer: h.Producer(producer.Options{MaxAttempts: 1}), checker: checker, template: new(template)}
	require.NoError(t, s.template.parse(h.Topic, time.Now()))

	err = s.run(h.Ctx)

	require.Error(t, err)
	var storedOfKey [keys]int
	stored := map[int]bool{}
	for _, m := range h.Mock.Messages(h.Topic) {
		n, _ := strconv.Atoi(string(m.Body))
		require.Equal(t, storedOfKey[n%keys], n/keys, "message %d", n)
		storedOfKey[n%keys]++
		stored[n] = true
	}
	assert.EqualValues(t, len(stored), s.progress.Done())
	assert.EqualValues(t, int(s.lastLine)-len(stored), s.failed)
	assert.Less(t, s.lastLine, int64(lines))

	named := map[int]bool{}
	for report := range strings.Lines(err.Error()) {
		var first, last int
		if n, _ := fmt.Sscanf(report, "lines %d to %d", &first, &last); n == 0 {
			_, _ = fmt.Sscanf(report, "line %d", &first) // the last report names none
			last = first
		}
		for number := first; number <= last; number++ {
			named[number] = true
		}
	}
	for n := range int(s.lastLine) {
		require.NotEqual(t, stored[n], named[n+1], "line %d must be either stored or reported", n+1)
	}
}
