// Package dlq has the commands that list and redrive a group's dead letters.
package dlq

import (
	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

// New returns the command "dlq".
func New(app *cli.App) *cobra.Command {
	return cli.Noun("dlq", "List and redrive the messages that a group gave up on", newList(app), newRedrive(app))
}
