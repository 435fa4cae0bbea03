package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEveryClientFinishesEveryRowAtATinyScale(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes a minute, and tests only the benchmark")
	}
	opts := options{line: interop.V4, warmUps: 1, rows: strings.Join(rowNames(), ","), clients: strings.Join(clientOrder, ","),
		rounds: 1, scale: 0.002, profile: filepath.Join(t.TempDir(), "cpu.prof")}
	results, err := run(t.Context(), opts, t.Output())
	require.NoError(t, err)
	require.Len(t, results, len(allRows())-1, "every row but pop, which needs 5.x")
	for _, r := range results {
		for _, c := range r.clients {
			assert.Positive(t, r.median(c, outcome.rate), "%s, %s", r.name, c)
		}
	}
	t.Log(tables(opts, results))
	assert.NoError(t, xml.Unmarshal([]byte(svg(opts, results)), new(struct{})))
	assert.FileExists(t, opts.profile)
}

func TestRatiosAreToTheBetterPeersMedian(t *testing.T) {
	rounds := func(rates ...int) (outcomes []outcome) {
		for _, n := range rates {
			outcomes = append(outcomes, outcome{Messages: n, Elapsed: time.Second, P99: time.Second / time.Duration(n)})
		}
		return outcomes
	}
	text := tables(options{}, []result{{allRows()[0], map[string][]outcome{
		library: rounds(9000, 1, 1000), java: rounds(500), official: rounds(250),
	}}})
	assert.Contains(t, text, "| Sync, 1 caller | 1000 | 500 | 250 | 2.00× | 4.00× |")
	assert.Contains(t, text, "| Sync, 1 caller | 1.000 | 2.000 | 4.000 | 0.50× |")
}

func TestOrderByKeyIsSetBesidePlainOrderly(t *testing.T) {
	instant := allRows()[slices.Index(rowNames(), "bykey-cpu")]
	text := tables(options{}, []result{{instant, map[string][]outcome{
		byKey:   {{Messages: 1000, Elapsed: time.Second, CPU: 5 * time.Millisecond}},
		library: {{Messages: 1000, Elapsed: time.Second, CPU: 4 * time.Millisecond}},
	}}})
	assert.Contains(t, text, "| An instant handler: CPU, µs a message | 5.00 | 4.00 |  | 1.25× |")
}

// A replay is a consumer that hands over the messages of these numbers.
type replay struct {
	client
	numbers []int
}

func (r replay) consumer(_ job, handle func([]byte)) (func() error, error) {
	for _, n := range r.numbers {
		handle(numbered(body(4), n))
	}
	return func() error { return nil }, nil
}

func TestADrainOfKeysFailsIfOneIsOutOfOrder(t *testing.T) {
	drainTwoKeys := func(numbers ...int) error {
		m := meter{job: job{Messages: len(numbers), Keys: 2}}
		return m.drainKeys(replay{numbers: numbers})
	}
	assert.NoError(t, drainTwoKeys(1, 3, 0, 2))
	assert.ErrorContains(t, drainTwoKeys(0, 3, 1, 2), "out of order: message 2 of key 1 began when 0 had finished")
}

func TestAnUnknownRowIsNamed(t *testing.T) {
	_, err := run(t.Context(), options{rows: "sync1, snyc64"}, io.Discard)
	assert.ErrorContains(t, err, `-rows: no "snyc64"`)
}
