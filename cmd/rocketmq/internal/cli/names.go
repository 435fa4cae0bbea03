package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// namesPatience bounds the listing of names for a suggestion or a completion, which nobody wants to wait for.
const namesPatience = 2 * time.Second

// Names lists the names of one kind in a cluster.
type Names func(context.Context, *admin.Client) ([]string, error)

// Topics is the Names of topics.
func Topics(ctx context.Context, client *admin.Client) ([]string, error) { return client.Topics(ctx) }

// Groups is the Names of consumer groups.
func Groups(ctx context.Context, client *admin.Client) ([]string, error) {
	return client.Groups(ctx, "")
}

// list returns the names that it can get quickly. An error only makes the list shorter.
func (a *App) list(ctx context.Context, names Names) []string {
	client, err := a.Admin()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, namesPatience)
	defer cancel()
	found, _ := names(ctx, client)
	return found
}

// NotFound returns the error for a name that the cluster lacks, with the nearest of names. kind is such as "topic".
func (a *App) NotFound(ctx context.Context, kind, name string, names Names) error {
	return fmt.Errorf("%s %q does not exist%s", kind, name, DidYouMean(name, a.list(ctx, names)))
}

// ExplainTopic returns err, or NotFound if err says that the topic does not exist.
func (a *App) ExplainTopic(ctx context.Context, topic string, err error) error {
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		return a.NotFound(ctx, "topic", topic, Topics)
	}
	return err
}

// ExplainGroup is ExplainTopic for a group.
func (a *App) ExplainGroup(ctx context.Context, group string, err error) error {
	if errors.Is(err, admin.ErrGroupNotFound) {
		return a.NotFound(ctx, "group", group, Groups)
	}
	return err
}

// Complete returns the shell completion of a command's arguments, with one Names for each.
func (a *App) Complete(arguments ...Names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(arguments) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(cmd.Context(), arguments[len(args)], typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// CompleteFlag gives one of cmd's flags shell completion.
func (a *App) CompleteFlag(cmd *cobra.Command, flag string, names Names) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.complete(cmd.Context(), names, typed), cobra.ShellCompDirectiveNoFileComp
	}))
}

// complete leaves out a name that has a control character, because an escaped name would be of no use.
func (a *App) complete(ctx context.Context, names Names, typed string) (matches []string) {
	for _, name := range a.list(ctx, names) {
		if strings.HasPrefix(name, typed) && output.Escape(name) == name {
			matches = append(matches, name)
		}
	}
	return matches
}
