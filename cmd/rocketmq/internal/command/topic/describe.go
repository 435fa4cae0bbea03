package topic

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

// A description is what "topic describe --json" prints.
type description struct {
	Topic  string            `json:"topic"`
	Type   admin.MessageType `json:"type,omitempty"`
	Static bool              `json:"static"`
	// Messages is too high for a static topic whose queues have moved, because its offsets then have gaps.
	Messages int64    `json:"messages"`
	Groups   []string `json:"groups"`
	Queues   []queue  `json:"queues"`
}

type queue struct {
	Broker       string    `json:"broker"`
	Queue        int       `json:"queue"`
	Readable     bool      `json:"readable"`
	Writable     bool      `json:"writable"`
	Start        int64     `json:"start"`
	End          int64     `json:"end"`
	LastStoredAt time.Time `json:"last_stored_at,omitzero"`
}

func newDescribe(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use: "describe TOPIC", Aliases: []string{"info"}, Short: "Show a topic's queues with their offsets, and the groups that read it",
		Args: cli.Args("TOPIC"), ValidArgsFunction: app.Complete(cli.Topics),
		RunE: app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
			d, err := describe(ctx, client, args[0])
			if err != nil && len(d.Queues) == 0 {
				return app.ExplainTopic(ctx, args[0], err)
			}
			if app.JSON {
				app.Out.JSON(d)
			} else {
				d.print(app.Out)
			}
			return cli.Partial(err)
		}),
	}
}

// describe returns what it got together with the errors of the rest.
func describe(ctx context.Context, client *admin.Client, topic string) (description, error) {
	info, err := client.DescribeTopic(ctx, topic)
	d := description{Topic: topic, Type: info.Type, Static: info.Static, Queues: []queue{}}
	if err != nil && len(info.Queues) == 0 {
		return d, err
	}
	for _, q := range info.Queues {
		d.Queues = append(d.Queues, queue{q.Queue.Broker, q.Queue.ID, q.Readable, q.Writable, q.Start, q.End, q.LastStoredAt})
		d.Messages += q.End - q.Start
	}
	groups, groupsErr := client.Groups(ctx, topic)
	d.Groups = output.List(groups)
	return d, cli.Distinct(err, groupsErr)
}

// size returns how much the topic holds, such as "12 messages in 8 queues".
func (d description) size() string {
	size := output.Count(d.Messages, "message") + " in " + output.Count(len(d.Queues), "queue")
	if d.Static {
		return "at most " + size
	}
	return size
}

func (d description) print(out *output.Printer) {
	facts := out.Table()
	facts.Row("Topic", d.Topic)
	if d.Type != "" {
		facts.Row("Type", string(d.Type))
	}
	if d.Static {
		facts.Row("Static", "yes")
	}
	facts.Row("Holds", d.size())
	facts.Row("Groups", strings.Join(d.Groups, ", "))
	facts.Print()

	out.Printf("\n")
	queues := out.Table("BROKER", "QUEUE", "ACCESS", "START", "END", "LAST STORED")
	for _, q := range d.Queues {
		queues.Row(q.Broker, output.Int(q.Queue), q.access(), output.Int(q.Start), output.Int(q.End), when.Format(q.LastStoredAt))
	}
	queues.Print()
}

func (q queue) access() string {
	switch {
	case q.Readable && q.Writable:
		return "read-write"
	case q.Readable:
		return "read-only"
	case q.Writable:
		return "write-only"
	}
	return "none"
}
