package group

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

const leastInterval = 100 * time.Millisecond

// A frame is one line of "group lag --watch --json".
type frame struct {
	At     time.Time      `json:"at"`
	Topics []watchedTopic `json:"topics"`
}

// keepWatching goes on through errors once it has shown something, because a broker may come back.
func (c *lagCommand) keepWatching(ctx context.Context) error {
	var past history
	ticker := time.NewTicker(c.interval)
	defer ticker.Stop()
	for looks := 1; ; looks++ {
		groups, err := c.read(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && len(groups) == 0 && looks == 1 {
			return err
		}
		now := time.Now()
		c.show(frame{At: now, Topics: past.add(groups, now)})
		alerts := c.checkLimit(groups)
		if alerts != nil || looks == c.count || c.app.Out.Err() != nil {
			return errors.Join(alerts, cli.Partial(err))
		}
		c.app.Report(err)

		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *lagCommand) show(f frame) {
	out := c.app.Out
	if c.app.JSON {
		f.Topics = output.List(f.Topics)
		out.JSONLine(f)
		return
	}
	out.ClearScreen()
	out.Printf("%s\n", when.Format(f.At))
	table := out.Table("GROUP", "TOPIC", "WAITING", "AGE", "IN/S", "OUT/S", "TREND", "CAUGHT UP IN")
	for _, t := range f.Topics {
		if t.Waiting > 0 || !isRetryTopic(t.Topic) {
			table.Row(t.Group, t.Topic, output.Int(t.Waiting), t.ageCell(), rateCell(t.InRate), rateCell(t.OutRate), string(t.Trend), t.catchUpCell())
		}
	}
	table.Print()
	out.Printf("\n")
}

func isRetryTopic(topic string) bool { return strings.HasPrefix(topic, "%RETRY%") }

func rateCell(rate *float64) string {
	switch {
	case rate == nil:
		return ""
	case *rate > 0 && *rate < 10:
		return fmt.Sprintf("%.1f", *rate)
	default:
		return fmt.Sprintf("%.0f", *rate)
	}
}

func (t watchedTopic) catchUpCell() string {
	switch {
	case t.Waiting == 0 || t.Trend == "":
		return ""
	case t.CatchUpSeconds == nil:
		return "never"
	default:
		return when.FormatDuration(time.Duration(*t.CatchUpSeconds * float64(time.Second)))
	}
}
