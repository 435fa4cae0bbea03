package when

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var now = time.Date(2026, 12, 27, 12, 0, 0, 0, time.FixedZone("", 8*3600))

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for ago, texts := range map[time.Duration][]string{
		0:                {"now", "0s"},
		90 * time.Minute: {"90m", "1h30m", "1.5h", "-90m", "90m ago", "1h 30m"},
		36 * time.Hour:   {"1.5d", "1d12h", "2026-12-26"},
		2 * time.Hour: {
			"2026-12-27 10:00", " 2026-12-27  10:00:00", "2026-12-27T10:00", "2026-12-27t02:00:00z", "2026-12-27 02:00 UTC",
			"2026-12-27T03:00:00.000+01:00", "2026-12-27 03:00 +0100", "1798336800000",
			Format(now.Add(-2 * time.Hour)), FormatMillis(now.Add(-2 * time.Hour)),
		},
	} {
		for _, text := range texts {
			got, err := Past(text, now)
			require.NoError(t, err)
			assert.Equal(t, ago, now.Sub(got), text)
		}
	}
	later, err := Future("2d", now)
	require.NoError(t, err)
	assert.Equal(t, 48*time.Hour, later.Sub(now))
}

// A guess at any of these could move a group to the wrong place.
func TestUnclearTimesAreRefused(t *testing.T) {
	for _, text := range []string{"", "0", "-0", " 0", "90", "1798336800", "10:00", "01/02/2026", "2026-02-30", "2026-12-27 10:00 CST", "1d12", "1d-1h", "+1h", "999999d", "1M"} {
		_, err := Position(text, now)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 20 * time.Millisecond: "20ms", 59 * time.Second: "59s", 61 * time.Second: "1m1s", 90 * time.Minute: "1h30m", 51 * time.Hour: "2d3h",
	} {
		assert.Equal(t, want, FormatDuration(d))
	}
}
