package group

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// A listed group is one item of "group list --json".
type listed struct {
	Group   string `json:"group"`
	Members int    `json:"members"`
}

func newList(app *cli.App) *cobra.Command {
	var topic string
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List your groups, with how many members are online", Args: cli.Args()}
	cmd.Flags().StringVar(&topic, "topic", "", "only the groups that read this `topic`")
	app.CompleteFlag(cmd, "topic", cli.Topics)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, _ []string) error {
		names, namesErr := client.Groups(ctx, topic)
		if namesErr != nil && len(names) == 0 {
			return app.ExplainTopic(ctx, topic, namesErr)
		}
		groups, err := cli.Each(names, func(name string) (listed, error) {
			members, err := client.Members(ctx, name)
			return listed{Group: name, Members: len(members)}, err
		})
		printList(app, groups)
		return cli.Partial(cli.Distinct(namesErr, err))
	})
	return cmd
}

func printList(app *cli.App, groups []listed) {
	if app.JSON {
		app.Out.JSON(output.List(groups))
		return
	}
	table := app.Out.Table("GROUP", "MEMBERS")
	for _, g := range groups {
		table.Row(g.Group, output.Int(g.Members))
	}
	table.Print()
}
