package topic

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

// A deletion is what "topic delete --json" prints.
type deletion struct {
	Topic    string   `json:"topic"`
	Messages int64    `json:"messages"`
	Groups   []string `json:"groups"`
	DryRun   bool     `json:"dry_run"`
}

func newDelete(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete TOPIC", Aliases: []string{"rm"}, Short: "Delete a topic and its messages",
		Args: cli.Args("TOPIC"), ValidArgsFunction: app.Complete(cli.Topics),
	}
	consent := app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		topic := args[0]
		d, err := describe(ctx, client, topic)
		if err != nil { // deleting from only some brokers would leave half a topic
			return errors.Join(app.ExplainTopic(ctx, topic, err), errors.New("nothing was changed"))
		}
		app.Notef("Deleting topic %s removes %s.", topic, d.size())
		if len(d.Groups) > 0 {
			app.Notef("These groups read it: %s.", strings.Join(d.Groups, ", "))
		}
		goOn, err := consent.Ask(ctx, "Delete topic %s?", topic)
		if goOn {
			err = client.DeleteTopic(ctx, topic)
		}
		if err != nil {
			return err
		}
		if app.JSON {
			app.Out.JSON(deletion{Topic: topic, Messages: d.Messages, Groups: d.Groups, DryRun: consent.DryRun})
		} else if goOn {
			app.Out.Printf("Deleted topic %s.\n", topic)
		}
		return nil
	})
	return cmd
}
