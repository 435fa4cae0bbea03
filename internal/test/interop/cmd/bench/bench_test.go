package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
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
	opts := options{line: interop.V4, warmUps: 1, rows: strings.Join(rowNames(), ","), clients: strings.Join(clientOrder, ","),
		rounds: 1, scale: 0.002, profile: filepath.Join(t.TempDir(), "cpu.prof")}
	results, err := run(t.Context(), opts, t.Output())
	require.NoError(t, err)
	require.Len(t, results, len(allRows()))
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

func TestAnUnknownRowIsNamed(t *testing.T) {
	_, err := run(t.Context(), options{rows: "sync1, snyc64"}, io.Discard)
	assert.ErrorContains(t, err, `-rows: no "snyc64"`)
}
