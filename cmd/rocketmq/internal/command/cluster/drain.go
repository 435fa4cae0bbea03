package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

const drainHelp = `Take a broker's write permission away, so that it can be emptied and stopped. Consumers go on reading from it.

Producers move to the other brokers within about 30 s, and sharding keys move with them.
The broker stays drained until "cluster resume".
A restart also undoes the drain, unless the broker was started with -c and can write to that settings file.`

// A change is what drain and resume print with --json.
type change struct {
	Broker   string `json:"broker"`
	Writable bool   `json:"writable"`
	DryRun   bool   `json:"dry_run"`
}

func newDrain(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain BROKER", Short: "Take a broker's write permission away", Long: drainHelp,
		Args: cli.Args("BROKER"), ValidArgsFunction: app.Complete(brokerNames),
	}
	consent := app.Consent(cmd)
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		name := args[0]
		peers, err := clusterOf(ctx, client, name)
		if err != nil {
			return err
		}
		app.Notef("Draining %s moves producers away from it, and moves sharding keys to other queues.", name)
		takesOver := func(b admin.Broker) bool { return b.Name != name && b.Writable && b.Err == nil }
		if !slices.ContainsFunc(peers, takesOver) {
			app.Notef("No other broker of its cluster takes writes, so every send will fail.")
		}
		goOn, err := consent.Ask(ctx, "Drain %s?", name)
		if goOn {
			err = client.SetWritable(ctx, name, false)
		}
		if err != nil {
			return err
		}
		if app.JSON {
			app.Out.JSON(change{Broker: name, DryRun: consent.DryRun})
		} else if goOn {
			app.Out.Printf("Drained %s. To undo this, run: rocketmq cluster resume %s\n", name, name)
		}
		return nil
	})
	return cmd
}

func newResume(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use: "resume BROKER", Short: "Give a broker its write permission back",
		Args: cli.Args("BROKER"), ValidArgsFunction: app.Complete(brokerNames),
		RunE: app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
			name := args[0]
			if _, err := clusterOf(ctx, client, name); err != nil {
				return err
			}
			if err := client.SetWritable(ctx, name, true); err != nil {
				return err
			}
			if app.JSON {
				app.Out.JSON(change{Broker: name, Writable: true})
			} else {
				app.Out.Printf("%s takes writes again.\n", name)
			}
			return nil
		}),
	}
}

// clusterOf returns the servers of the cluster that has this broker. Another broker's failure is no error.
func clusterOf(ctx context.Context, client *admin.Client, name string) ([]admin.Broker, error) {
	brokers, err := list(ctx, client)
	if len(brokers) == 0 {
		return nil, err
	}
	i := slices.IndexFunc(brokers, func(b admin.Broker) bool { return b.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the name servers list no broker %q%s", name, cli.DidYouMean(name, namesOf(brokers)))
	}
	cluster := brokers[i].Cluster
	return slices.DeleteFunc(brokers, func(b admin.Broker) bool { return b.Cluster != cluster }), nil
}

func brokerNames(ctx context.Context, client *admin.Client) ([]string, error) {
	brokers, err := client.Brokers(ctx)
	return namesOf(brokers), err
}

func namesOf(brokers []admin.Broker) (names []string) {
	for _, b := range brokers {
		names = append(names, b.Name)
	}
	return slices.Compact(names)
}
