package group

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

const createHelp = `Create a group on every master of a cluster. It may be repeated.

Brokers create a group when its first member starts, unless they have autoCreateSubscriptionGroup=false.
For a group that exists, it changes only what the flags name, and keeps the offsets.`

// A creation is what "group create --json" prints.
type creation struct {
	Group string `json:"group"`
}

func newCreate(app *cli.App) *cobra.Command {
	var opts admin.GroupOptions
	cmd := &cobra.Command{Use: "create GROUP", Aliases: []string{"add"}, Short: "Create a group", Long: createHelp, Args: cli.Args("GROUP")}
	cmd.Flags().IntVar(&opts.RetryQueues, "retry-queues", 0, "`N` retry queues on each broker (default 1 for a new group)")
	cmd.Flags().StringVar(&opts.Cluster, "cluster", "", "the cluster's `name`, if the name servers know several")
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		if cmd.Flags().Changed("retry-queues") && opts.RetryQueues < 1 {
			return cli.Usagef("--retry-queues must be 1 or more")
		}
		if err := client.CreateGroup(ctx, args[0], opts); err != nil {
			return err
		}
		if app.JSON {
			app.Out.JSON(creation{Group: args[0]})
		} else {
			app.Out.Printf("Group %s is on every master.\n", args[0])
		}
		return nil
	})
	return cmd
}
