package topic

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

const createHelp = `Create a topic on every master of a cluster. It may be repeated.

For a topic that exists, it changes only what the flags name. It can add queues, which moves sharding keys, but it removes none.`

var messageTypes = []string{"normal", "fifo", "delay", "transaction", "mixed"}

// A creation is what "topic create --json" prints.
type creation struct {
	Topic   string `json:"topic"`
	Queues  int    `json:"queues"`
	Existed bool   `json:"existed"`
}

func newCreate(app *cli.App) *cobra.Command {
	var opts admin.TopicOptions
	var messageType string
	cmd := &cobra.Command{Use: "create TOPIC", Aliases: []string{"add"}, Short: "Create a topic, or add queues to one", Long: createHelp, Args: cli.Args("TOPIC")}
	cmd.Flags().IntVar(&opts.QueuesPerBroker, "queues", 0, "`N` queues on each broker (default 8 for a new topic)")
	cmd.Flags().StringVar(&messageType, "type", "", "the `type` of message that a 5.x proxy allows: "+strings.Join(messageTypes, ", "))
	cmd.Flags().StringVar(&opts.Cluster, "cluster", "", "the cluster's `name`, if the name servers know several")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("type", cobra.FixedCompletions(messageTypes, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, args []string) error {
		if cmd.Flags().Changed("queues") && opts.QueuesPerBroker < 1 {
			return cli.Usagef("--queues must be 1 or more")
		}
		if messageType != "" && !slices.Contains(messageTypes, strings.ToLower(messageType)) {
			return cli.Usagef("--type is %q, and must be one of %s", messageType, strings.Join(messageTypes, ", "))
		}
		opts.Type = admin.MessageType(strings.ToUpper(messageType))
		c, err := create(ctx, client, args[0], opts)
		switch {
		case err != nil:
			return err
		case app.JSON:
			app.Out.JSON(c)
		case c.Existed:
			app.Out.Printf("Topic %s existed already. It now has %s.\n", c.Topic, output.Count(c.Queues, "queue"))
		default:
			app.Out.Printf("Created topic %s with %s.\n", c.Topic, output.Count(c.Queues, "queue"))
		}
		return nil
	})
	return cmd
}

func create(ctx context.Context, client *admin.Client, topic string, opts admin.TopicOptions) (creation, error) {
	_, err := client.Queues(ctx, topic)
	existed := err == nil
	if !existed && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return creation{}, err
	}
	if err := client.CreateTopic(ctx, topic, opts); err != nil {
		return creation{}, err
	}
	queues, err := client.Queues(ctx, topic)
	return creation{Topic: topic, Queues: len(queues), Existed: existed}, err
}
