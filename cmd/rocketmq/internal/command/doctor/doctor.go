// Package doctor is the command that looks for what is wrong with a cluster, and says what to do. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// New returns the command.
func New(app *cli.App) *cobra.Command {
	var only scope
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with the cluster, a topic or a group",
		Long: "Checks the name servers, the brokers, the topics and the groups, and says what is wrong and what to do. It changes nothing.\n" +
			"The exit status is 4 if it finds a problem, and 3 if it finds none but could not check everything.",
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, flag := range []string{"topic", "group"} {
				if given := cmd.Flag(flag); given.Changed && given.Value.String() == "" {
					return cli.Usagef("--%s is empty", flag)
				}
			}
			cfg, err := app.Config()
			if err != nil {
				return err
			}
			findings, err := examine(cmd.Context(), cfg, only)
			if err != nil {
				return err
			}
			printFindings(app, findings)
			return verdict(findings)
		},
	}
	cmd.Flags().StringVarP(&only.topic, "topic", "t", "", "check only this `topic`, and the groups that read it")
	cmd.Flags().StringVarP(&only.group, "group", "g", "", "check only this `group`, and the topics that it reads")
	app.CompleteFlag(cmd, "topic", cli.Topics)
	app.CompleteFlag(cmd, "group", func(ctx context.Context, client *admin.Client) ([]string, error) { return client.Groups(ctx, "") })
	return cmd
}

func printFindings(app *cli.App, findings []finding) {
	if app.JSON {
		app.Out.JSON(output.List(findings))
		return
	}
	for _, f := range findings {
		app.Out.Printf("%s %s: %s\n", fmt.Sprintf("%-9s", f.Status), f.Subject, f.Text)
		if f.Advice != "" {
			app.Out.Printf("%s To do: %s\n", strings.Repeat(" ", 9), f.Advice)
		}
	}
}

func verdict(findings []finding) error {
	counts := map[status]int{}
	for _, f := range findings {
		counts[f.Status]++
	}
	switch {
	case counts[problem] > 0:
		return cli.Alertf("found %s", output.Count(counts[problem], "problem"))
	case counts[unchecked] > 0:
		return cli.Partial(fmt.Errorf("found no problem, but could not make %s", output.Count(counts[unchecked], "check")))
	}
	return nil
}
