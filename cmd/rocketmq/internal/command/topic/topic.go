// Package topic has the commands that list, describe, create and delete topics.
package topic

import (
	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

// New returns the command "topic".
func New(app *cli.App) *cobra.Command {
	return cli.Noun("topic", "List, describe, create and delete topics", newList(app), newDescribe(app), newCreate(app), newDelete(app))
}
