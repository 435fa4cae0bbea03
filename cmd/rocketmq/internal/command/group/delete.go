package group

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

var errNothingChanged = errors.New("nothing was changed")

// A deletion is what "group delete --json" prints.
type deletion struct {
	Group   string `json:"group"`
	Waiting int64  `json:"waiting"`
	DryRun  bool   `json:"dry_run"`
}

func newDelete(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete GROUP", Aliases: []string{"rm"}, Short: "Delete a group, with its offsets and its retry topic",
		Args: cli.Args("GROUP"), ValidArgsFunction: app.Complete(cli.Groups),
	}
	consent := app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		d := deletion{Group: args[0], DryRun: consent.DryRun}
		info, err := client.DescribeGroup(ctx, d.Group)
		if err != nil { // deleting from only some brokers would leave half a group
			return errors.Join(app.ExplainGroup(ctx, d.Group, err), errNothingChanged)
		}
		if len(info.Members) > 0 {
			return fmt.Errorf("group %q has %s online, such as %s; stop them first", d.Group, output.Count(len(info.Members), "member"), info.Members[0].ID)
		}
		for _, q := range info.Queues {
			d.Waiting += q.Waiting()
		}
		app.Notef("Deleting group %s removes its offsets and its retry topic. The group has not read %s. Its dead letters and POP's retry topics stay.",
			d.Group, output.Count(d.Waiting, "message"))
		goOn, err := consent.Ask(ctx, "Delete group %s?", d.Group)
		if goOn {
			err = client.DeleteGroup(ctx, d.Group)
		}
		switch {
		case err != nil:
			return err
		case app.JSON:
			app.Out.JSON(d)
		case goOn:
			app.Out.Printf("Deleted group %s.\n", d.Group)
		}
		return nil
	})
	return cmd
}
