// Package tail has the command that reads a topic without joining a group.
package tail

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/message"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

const help = `Print the messages of all a topic's queues as they arrive. It joins no group and moves no offset.

Each queue is in order, but the queues are not sorted among each other, except by --last.
A time is one of: ` + when.Forms + ". A duration means that long ago."

const examples = `  rocketmq tail orders
  rocketmq tail orders --last 10 --no-follow
  rocketmq tail orders --from 1h --tag paid --count 5
  rocketmq tail orders --sql "region = 'eu'" --json`

// maxLast bounds --last, whose messages are held in memory to be sorted.
const maxLast = 100_000

// Messages are a source of messages. An error that is a *rocketmq.OpError is a gap in them, and any other ends them.
type messages = iter.Seq2[*rocketmq.Received, error]

// A command is one run of tail.
type command struct {
	app           *cli.App
	from, sql     string
	tags          []string
	last, count   int
	noFollow, raw bool
}

// New returns the command "tail".
func New(app *cli.App) *cobra.Command {
	c := &command{app: app}
	cmd := &cobra.Command{
		Use: "tail TOPIC", Short: "Print a topic's messages as they arrive", Long: help, Example: examples,
		Args:              cli.Args("TOPIC"),
		ValidArgsFunction: app.Complete(cli.Topics),
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return cli.Usage(c.check(cmd.Flags().Changed)) },
		RunE:              app.WithAdmin(c.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&c.from, "from", "", "begin at earliest, or at a `time` such as 1h (default latest, or earliest with --no-follow)")
	flags.IntVar(&c.last, "last", 0, "begin with the newest `N` messages, oldest first")
	flags.IntVarP(&c.count, "count", "c", 0, "stop after `N` messages (default no limit)")
	flags.BoolVar(&c.noFollow, "no-follow", false, "stop at the messages that are there now")
	flags.StringArrayVarP(&c.tags, "tag", "t", nil, "only messages with this `tag`; may be repeated")
	flags.StringVar(&c.sql, "sql", "", "only messages that match this SQL92 `expression`")
	flags.BoolVar(&c.raw, "raw", false, "print only each body, unescaped, and a line break")
	cmd.MarkFlagsMutuallyExclusive("from", "last")
	cmd.MarkFlagsMutuallyExclusive("tag", "sql")
	return cmd
}

func (c *command) check(isGiven func(flag string) bool) error {
	switch {
	case c.raw && c.app.JSON:
		return errors.New("give --raw or --json, and not both")
	case isGiven("count") && c.count < 1:
		return errors.New("--count must be 1 or more")
	case isGiven("last") && (c.last < 1 || c.last > maxLast):
		return fmt.Errorf("--last must be from 1 to %d; for more, use --from", maxLast)
	case isGiven("tag") && len(c.wantedTags()) == 0:
		return errors.New("--tag is empty")
	case isGiven("sql") && strings.TrimSpace(c.sql) == "":
		return errors.New("--sql is empty")
	case isGiven("sql") && (c.noFollow || c.last > 0):
		return errors.New("--sql does not work with --last or --no-follow; use --from and --count")
	}
	return nil
}

// wantedTags reads the flags as [rocketmq.Tags] does, so that a flag may list several, as "a || b".
func (c *command) wantedTags() (tags []string) {
	for tag := range strings.SplitSeq(strings.Join(c.tags, "||"), "||") {
		if strings.TrimSpace(tag) != "" {
			tags = append(tags, strings.TrimSpace(tag))
		}
	}
	return tags
}

func (c *command) filter() rocketmq.Filter {
	switch {
	case c.sql != "":
		return rocketmq.SQL(c.sql)
	case len(c.tags) > 0:
		return rocketmq.Tags(c.tags...)
	}
	return rocketmq.Filter{}
}

func (c *command) start() (rocketmq.Position, error) {
	switch {
	case c.from != "":
		return when.Position(c.from, time.Now())
	case c.noFollow:
		return rocketmq.Earliest(), nil
	}
	return rocketmq.Latest(), nil
}

func (c *command) run(ctx context.Context, client *admin.Client, args []string) error {
	ctx, stop := c.app.Out.UntilClosed(ctx)
	defer stop()
	err := c.tail(ctx, client, args[0])
	if errors.Is(context.Cause(ctx), output.ErrClosedPipe) && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (c *command) tail(ctx context.Context, client *admin.Client, topic string) error {
	from, err := c.start()
	if err != nil {
		return cli.Usagef("--from: %w", err)
	}
	if c.last == 0 && !c.noFollow {
		return c.app.ExplainTopic(ctx, topic, c.printAll(ctx, client.Tail(ctx, topic, from, c.filter())))
	}

	info, describeErr := client.DescribeTopic(ctx, topic)
	if len(info.Queues) == 0 && describeErr != nil {
		return c.app.ExplainTopic(ctx, topic, describeErr)
	}
	b := backlog{client: client, queues: info.Queues, err: describeErr}
	if tags := c.wantedTags(); !slices.Contains(tags, "*") {
		b.tags = tags
	}
	switch {
	case c.last == 0:
		return c.printAll(ctx, b.from(ctx, from))
	case c.noFollow:
		return c.printAll(ctx, b.newest(ctx, c.last))
	}
	return c.printAll(ctx, b.newest(ctx, c.last), b.later(ctx, topic, c.filter()))
}

// printAll prints the messages of each source in turn, until --count is reached.
func (c *command) printAll(ctx context.Context, sources ...messages) error {
	progress := c.newProgress()
	var gaps int
	var endErr error
	for m, err := range concat(sources) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var gap *rocketmq.OpError
		if errors.As(err, &gap) {
			c.app.Report(err)
			gaps++
			continue
		}
		if err != nil {
			return err
		}
		c.print(m)
		endErr = c.app.Out.Err()
		if endErr != nil {
			break
		}
		progress.Add(1)
		if progress.Done() == int64(c.count) {
			break
		}
	}
	if gaps > 0 {
		return cli.Partial(fmt.Errorf("messages may be missing, because of the %s above", output.Count(gaps, "error")))
	}
	return errors.Join(endErr, ctx.Err())
}

// newProgress shows a count only while the messages go to a file, and the read has an end.
func (c *command) newProgress() *cli.Progress {
	if c.app.Out.IsFile() && (c.noFollow || c.count > 0) {
		return c.app.Progress("printed", "message", int64(c.count))
	}
	return c.app.Count("printed", "message", int64(c.count))
}

func concat(sources []messages) messages {
	return func(yield func(*rocketmq.Received, error) bool) {
		for _, source := range sources {
			for m, err := range source {
				if !yield(m, err) {
					return
				}
			}
		}
	}
}

func (c *command) print(m *rocketmq.Received) {
	switch {
	case c.raw:
		c.app.Out.Raw(append(slices.Clip(m.Body), '\n'))
	case c.app.JSON:
		c.app.Out.JSONLine(message.NewRecord(m))
	default:
		c.app.Out.Printf("%s\n", message.Line(m))
	}
}
