// Package find has the command that looks a message up, and tells what became of it.
package find

import (
	"context"
	"errors"
	"fmt"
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

const help = `Find messages by a key or an id. For each, show which groups have passed it, and its trace if clients record one.

A group has passed a message once it has committed a later offset. Its filter may have skipped the message, or a retry may
be due. A message that is still delayed, or whose transaction is undecided, is not found.
A time is one of: ` + when.Forms + ". A duration means that long ago."

// A command is one run of find.
type command struct {
	app               *cli.App
	key, id, from, to string
	raw               bool
}

// A found message is one item of "find --json".
type found struct {
	Message message.Record `json:"message"`
	Groups  []groupState   `json:"groups"`
	Trace   []traceEvent   `json:"trace"`

	received *rocketmq.Received
}

// New returns the command "find".
func New(app *cli.App) *cobra.Command {
	c := &command{app: app}
	cmd := &cobra.Command{
		Use: "find TOPIC --key KEY | --id ID", Short: "Find a message, and show what became of it", Long: help,
		Example:           "  rocketmq find orders --key order-1\n  rocketmq find orders --id 7F000001A1B2000000000001 --raw > body.bin",
		Args:              cli.Args("TOPIC"),
		ValidArgsFunction: app.Complete(cli.Topics),
		RunE:              app.WithAdmin(c.run),
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.key, "key", "k", "", "a `key` of the message")
	flags.StringVar(&c.id, "id", "", "the message's `id`, or its offset id")
	flags.StringVar(&c.from, "from", "", "with --key, only messages stored from this `time` on")
	flags.StringVar(&c.to, "to", "", "with --key, only messages stored up to this `time`")
	flags.BoolVar(&c.raw, "raw", false, "print only the bodies, unescaped, with a line break between them")
	cmd.MarkFlagsOneRequired("key", "id")
	for _, flag := range []string{"key", "from", "to"} {
		cmd.MarkFlagsMutuallyExclusive("id", flag)
	}
	return cmd
}

func (c *command) run(ctx context.Context, client *admin.Client, args []string) error {
	topic := args[0]
	if c.raw && c.app.JSON {
		return cli.Usagef("give --raw or --json, and not both")
	}
	msgs, searchErr := c.search(ctx, client, topic)
	if len(msgs) == 0 && searchErr != nil {
		return c.app.ExplainTopic(ctx, topic, searchErr)
	}
	if len(msgs) == 0 {
		return c.notFound(topic)
	}
	if c.raw {
		c.printBodies(msgs)
		return cli.Partial(searchErr)
	}
	all, historyErr := withHistory(ctx, client, topic, msgs)
	if c.app.JSON {
		c.app.Out.JSON(all)
	} else {
		c.printAll(all)
	}
	return cli.Partial(cli.Distinct(searchErr, historyErr))
}

func (c *command) search(ctx context.Context, client *admin.Client, topic string) ([]*rocketmq.Received, error) {
	if c.key == "" && c.id == "" {
		return nil, cli.Usagef("--key or --id is empty")
	}
	if c.id != "" {
		return client.FindByID(ctx, topic, c.id)
	}
	from, fromErr := optionalTime("--from", c.from)
	to, toErr := optionalTime("--to", c.to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	msgs, truncated, err := client.FindByKey(ctx, topic, c.key, from, to)
	if truncated {
		err = errors.Join(err, errors.New("a broker returns only its newest 64 matches; for older ones, give an earlier --to"))
	}
	return msgs, err
}

func optionalTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := when.Past(text, time.Now())
	if err != nil {
		return t, cli.Usagef("%s: %w", flag, err)
	}
	return t, nil
}

func (c *command) notFound(topic string) error {
	if c.app.JSON {
		c.app.Out.JSON([]found{})
	}
	if c.id != "" {
		return fmt.Errorf("found no message with the id %q in topic %q", c.id, topic)
	}
	return fmt.Errorf("found no message with the key %q in topic %q", c.key, topic)
}

func (c *command) printBodies(msgs []*rocketmq.Received) {
	for i, m := range msgs {
		if i > 0 {
			c.app.Out.Printf("\n")
		}
		c.app.Out.Raw(m.Body)
	}
}

func (c *command) printAll(all []found) {
	out := c.app.Out
	for i, f := range all {
		if i > 0 {
			out.Printf("\n---\n\n")
		}
		printMessage(out, f.received)
		printGroups(out, f.Groups)
		printTrace(out, f.Trace)
	}
}

func printMessage(out *output.Printer, m *rocketmq.Received) {
	table := out.Table()
	optional := func(name, value string) {
		if value != "" {
			table.Row(name, value)
		}
	}
	table.Row("Id", m.ID)
	table.Row("Offset id", m.OffsetID())
	table.Row("Place", message.Place(m.Queue, m.Offset))
	table.Row("Sent", when.FormatMillis(m.BornAt)+" from "+m.BornHost.String())
	table.Row("Stored", when.FormatMillis(m.StoredAt))
	optional("Tag", m.Tag)
	optional("Keys", strings.Join(m.Keys, " "))
	optional("Sharding key", m.ShardingKey)
	for _, pair := range message.Properties(m) {
		table.Row("Property", pair)
	}
	table.Row("Body", string(m.Body))
	table.Print()
}

func printGroups(out *output.Printer, groups []groupState) {
	if len(groups) == 0 {
		out.Printf("\nNo group is known to read this topic.\n")
		return
	}
	out.Printf("\n")
	table := out.Table("GROUP", "STATE")
	for _, g := range groups {
		table.Row(g.Group, string(g.State))
	}
	table.Print()
}

func printTrace(out *output.Printer, events []traceEvent) {
	if len(events) == 0 {
		return
	}
	out.Printf("\n")
	table := out.Table("TIME", "EVENT", "GROUP", "HOST", "ATTEMPT", "TOOK", "OUTCOME")
	for _, e := range events {
		attempt := ""
		if e.Attempt > 0 {
			attempt = output.Int(e.Attempt)
		}
		table.Row(when.FormatMillis(e.At), string(e.Event), e.Group, e.Host, attempt, output.Int(e.TookMillis)+"ms", e.Outcome)
	}
	table.Print()
}
