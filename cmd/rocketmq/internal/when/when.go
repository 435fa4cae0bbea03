// Package when reads times and durations as people type them, and prints them.
package when

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
)

const day = 24 * time.Hour

// Forms lists the ways to write a time, for help texts and errors.
const Forms = `90m, 2d, "2026-12-27 10:00", RFC 3339 or Unix milliseconds`

var days = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)

// ParseDuration is time.ParseDuration with days, as in "2d" or "1d12h". It refuses a sign, and a 0 with no unit,
// which may be meant as an offset.
func ParseDuration(text string) (time.Duration, error) {
	bad := fmt.Errorf("%q is not a duration, such as 30s, 90m or 2d", text)
	rest := strings.ReplaceAll(text, " ", "") // letter case counts, because 1M may mean a month
	var nanosOfDays float64
	if match := days.FindStringSubmatch(rest); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64) // too many digits give infinity, which is refused below
		nanosOfDays = count * float64(day)
		rest = "0s" + match[2]
	}
	d, err := time.ParseDuration(rest)
	if err != nil || rest == "0" || strings.ContainsAny(rest, "+-") || nanosOfDays+float64(d) >= math.MaxInt64 {
		return 0, bad
	}
	return time.Duration(nanosOfDays) + d, nil
}

// Past reads a time. A duration means that long before now. A time with no zone is in now's zone.
func Past(text string, now time.Time) (time.Time, error) {
	if d, err := ParseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return now.Add(-d), nil
	}
	return absolute(text, now)
}

// Future is Past, but a duration means that long after now.
func Future(text string, now time.Time) (time.Time, error) {
	if d, err := ParseDuration(strings.TrimPrefix(text, "+")); err == nil {
		return now.Add(d), nil
	}
	return absolute(text, now)
}

// Position reads "earliest", "latest", "now", or a time as Past does.
func Position(text string, now time.Time) (rocketmq.Position, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "earliest":
		return rocketmq.Earliest(), nil
	case "latest", "now":
		return rocketmq.Latest(), nil
	}
	t, err := Past(text, now)
	if err != nil {
		return rocketmq.Position{}, fmt.Errorf("%w, or earliest or latest", err)
	}
	return rocketmq.AtTime(t), nil
}

// Milliseconds have 12 or 13 digits from 1973 to 2286. A shorter number is more likely seconds or an offset, and
// reading it as a time in 1970 would select every message.
var milliseconds = regexp.MustCompile(`^[1-9]\d{11,12}$`)

func absolute(text string, now time.Time) (time.Time, error) {
	plain := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if plain == "NOW" {
		return now, nil
	}
	if milliseconds.MatchString(plain) {
		ms, err := strconv.ParseInt(plain, 10, 64)
		return time.UnixMilli(ms).In(now.Location()), err
	}
	if utc, ok := strings.CutSuffix(plain, " UTC"); ok {
		plain = utc + "Z"
	}
	for _, clock := range []string{"", " 15:04", " 15:04:05", "T15:04", "T15:04:05"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, plain, now.Location()); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write %s", text, Forms)
}

// Format returns t in the local zone, in a form that Past reads. It returns "" for the zero time.
func Format(t time.Time) string { return format(t, "2006-01-02 15:04:05 -07:00") }

// FormatMillis is Format with milliseconds.
func FormatMillis(t time.Time) string { return format(t, "2006-01-02 15:04:05.000 -07:00") }

func format(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(layout)
}

// FormatDuration returns d in its two largest units, such as "2d3h" or "45s". A negative d counts as zero, because
// it comes from clocks that differ.
func FormatDuration(d time.Duration) string {
	switch {
	case d <= 0:
		return "0s"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}
