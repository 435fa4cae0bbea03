package topic

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// A listed topic is one item of "topic list --json".
type listed struct {
	Topic string `json:"topic"`
}

func newList(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List your topics, without retry and dead-letter topics",
		Args:    cli.Args(),
		RunE: app.WithAdmin(func(ctx context.Context, client *admin.Client, _ []string) error {
			names, err := client.Topics(ctx)
			if err != nil && len(names) == 0 {
				return err
			}
			var topics []listed
			for _, name := range names {
				topics = append(topics, listed{Topic: name})
			}
			printList(app, topics)
			return cli.Partial(err)
		}),
	}
}

func printList(app *cli.App, topics []listed) {
	if app.JSON {
		app.Out.JSON(output.List(topics))
		return
	}
	table := app.Out.Table("TOPIC")
	for _, t := range topics {
		table.Row(t.Topic)
	}
	table.Print()
}
