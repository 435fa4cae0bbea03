package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

const lagHelp = `Show how many messages wait for a group, and the age of the oldest.

With a GROUP it shows each queue. Without one it shows each topic of every group.
The lag of a group that pops leaves out the messages that its members have, and those that wait for a retry.
The brokers do not know the lag of a group that broadcasts.`

// noLimit is the value of --max when it is not given.
const noLimit = -1

// A groupLag is one item of "group lag --json".
type groupLag struct {
	Group string `json:"group"`
	backlog
	Queues []queueLag `json:"queues"`
}

// A backlog is the messages that wait in one queue, or in several.
type backlog struct {
	Waiting int64 `json:"waiting"`
	// AgeSeconds is that of the oldest waiting message, and 0 if none waits.
	AgeSeconds float64 `json:"age_seconds"`
}

func (b *backlog) add(other backlog) {
	b.Waiting += other.Waiting
	b.AgeSeconds = max(b.AgeSeconds, other.AgeSeconds)
}

func (b backlog) ageCell() string {
	if b.Waiting == 0 {
		return ""
	}
	return when.FormatDuration(time.Duration(b.AgeSeconds * float64(time.Second)))
}

type queueLag struct {
	queueName
	// Committed is -1 if the group has stored no offset.
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	backlog
}

func newQueueLag(l admin.QueueLag, now time.Time) queueLag {
	q := queueLag{queueName: queueName(l.Queue), Committed: l.Committed, End: l.End, backlog: backlog{Waiting: l.Waiting()}}
	if !l.OldestAt.IsZero() {
		q.AgeSeconds = max(now.Sub(l.OldestAt), 0).Round(time.Millisecond).Seconds()
	}
	return q
}

func queueHeadings() []string {
	return []string{"TOPIC", "QUEUE", "COMMITTED", "END", "WAITING", "AGE"}
}

func (q queueLag) cells() []string {
	return []string{q.Topic, q.short(), offsetCell(q.Committed), output.Int(q.End), output.Int(q.Waiting), q.ageCell()}
}

// byTopic returns the group's queues in runs of one topic, as the admin client lists them.
func (g groupLag) byTopic() (topics [][]queueLag) {
	start := 0
	for i, q := range g.Queues {
		isLast := i+1 == len(g.Queues) || g.Queues[i+1].Topic != q.Topic
		if isLast {
			topics = append(topics, g.Queues[start:i+1])
			start = i + 1
		}
	}
	return topics
}

func sum(queues []queueLag) (total backlog) {
	for _, q := range queues {
		total.add(q.backlog)
	}
	return total
}

// A lagCommand is one run of "group lag".
type lagCommand struct {
	app    *cli.App
	client *admin.Client
	group  string // empty for all

	limit    int64
	watch    bool
	interval time.Duration
	count    int
}

func newLag(app *cli.App) *cobra.Command {
	c := &lagCommand{app: app}
	cmd := &cobra.Command{
		Use: "lag [GROUP]", Short: "Show how far groups are behind", Long: lagHelp,
		Args: cli.Args("[GROUP]"), ValidArgsFunction: app.Complete(cli.Groups),
	}
	flags := cmd.Flags()
	flags.Int64Var(&c.limit, "max", 0, "exit with status 4 if more than `N` messages wait for a group (default no limit)")
	flags.BoolVarP(&c.watch, "watch", "w", false, "look again and again, and show rates, the trend and the time left to catch up")
	cli.DurationVar(flags, &c.interval, "interval", 2*time.Second, "with --watch, the `time` between two looks")
	flags.IntVar(&c.count, "count", 0, "with --watch, stop after `N` looks (default no limit)")
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		switch {
		case c.limit < 0 || c.count < 0:
			return cli.Usagef("--max and --count must not be negative")
		case !c.watch && (flags.Changed("interval") || flags.Changed("count")):
			return cli.Usagef("--interval and --count need --watch")
		case c.interval < leastInterval:
			return cli.Usagef("--interval must be %v or more", leastInterval)
		case len(args) > 0 && args[0] == "": // an unset variable in an alert's script must not mean every group
			return cli.Usagef("GROUP is empty")
		}
		if !flags.Changed("max") {
			c.limit = noLimit
		}
		c.client = client
		if len(args) > 0 {
			c.group = args[0]
		}
		if c.watch {
			return c.keepWatching(ctx)
		}
		return c.showOnce(ctx)
	})
	return cmd
}

func (c *lagCommand) showOnce(ctx context.Context) error {
	groups, err := c.read(ctx)
	if err != nil && len(groups) == 0 {
		return err
	}
	switch {
	case c.app.JSON:
		c.app.Out.JSON(output.List(groups))
	case c.group != "":
		printQueues(c.app.Out, groups[0])
	default:
		printTopics(c.app.Out, groups)
	}
	return errors.Join(c.checkLimit(groups), cli.Partial(err))
}

// read returns what it can. A group that was named is there unless nothing is known of it, and then there is an error.
func (c *lagCommand) read(ctx context.Context) ([]groupLag, error) {
	if c.group != "" {
		return c.readNamed(ctx)
	}
	names, namesErr := c.client.Groups(ctx, "")
	groups, err := cli.Each(names, func(name string) (groupLag, error) { return readLag(ctx, c.client, name) })
	return groups, cli.Distinct(namesErr, err)
}

func (c *lagCommand) readNamed(ctx context.Context) ([]groupLag, error) {
	g, err := readLag(ctx, c.client, c.group)
	if len(g.Queues) > 0 {
		return []groupLag{g}, err
	}
	if err != nil {
		return nil, err
	}
	// A mistyped group has no queues either, and must not look healthy.
	info, err := c.client.DescribeGroup(ctx, c.group)
	switch {
	case err != nil:
		return nil, c.app.ExplainGroup(ctx, c.group, err)
	case info.Broadcast:
		return nil, fmt.Errorf("group %q broadcasts, so the brokers do not know its lag; \"rocketmq group describe\" shows each member's offsets", c.group)
	case c.limit != noLimit:
		return nil, fmt.Errorf("group %q has no offsets and no members, so its lag is unknown", c.group)
	}
	return []groupLag{g}, nil
}

func readLag(ctx context.Context, client *admin.Client, group string) (groupLag, error) {
	lags, err := client.Lag(ctx, group)
	now := time.Now()
	g := groupLag{Group: group, Queues: make([]queueLag, len(lags))}
	for i, lag := range lags {
		g.Queues[i] = newQueueLag(lag, now)
	}
	g.backlog = sum(g.Queues)
	return g, err
}

func (c *lagCommand) checkLimit(groups []groupLag) (alerts error) {
	for _, g := range groups {
		if c.limit != noLimit && g.Waiting > c.limit {
			alerts = errors.Join(alerts, cli.Alertf("group %q is %s behind, and --max is %d", g.Group, output.Count(g.Waiting, "message"), c.limit))
		}
	}
	return alerts
}

func printQueues(out *output.Printer, g groupLag) {
	if len(g.Queues) == 0 {
		out.Printf("Group %s has no offsets and no members.\n", g.Group)
		return
	}
	table := out.Table(queueHeadings()...)
	for _, q := range g.Queues {
		table.Row(q.cells()...)
	}
	table.Row("total", "", "", "", output.Int(g.Waiting), g.ageCell())
	table.Print()
}

func printTopics(out *output.Printer, groups []groupLag) {
	table := out.Table("GROUP", "TOPIC", "WAITING", "AGE")
	for _, g := range groups {
		if len(g.Queues) == 0 {
			table.Row(g.Group, "", "", "")
		}
		for _, queues := range g.byTopic() {
			total := sum(queues)
			if total.Waiting > 0 || !isRetryTopic(queues[0].Topic) {
				table.Row(g.Group, queues[0].Topic, output.Int(total.Waiting), total.ageCell())
			}
		}
	}
	table.Print()
}
