// Package group has the commands that show consumer groups, and that move their offsets.
package group

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/output"
)

// New returns the command "group".
func New(app *cli.App) *cobra.Command {
	return cli.Noun("group", "Show consumer groups and their lag, and move their offsets",
		newList(app), newDescribe(app), newLag(app), newReset(app), newSkip(app), newCreate(app), newDelete(app))
}

// A queueName is a queue in JSON.
type queueName struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	ID     int    `json:"queue"`
}

func (q queueName) queue() rocketmq.Queue { return rocketmq.Queue(q) }

// short is how tables show a queue, and how --queue names one.
func (q queueName) short() string { return fmt.Sprintf("%s/%d", q.Broker, q.ID) }

// offsetCell is empty for the -1 of an offset that is not stored.
func offsetCell(offset int64) string {
	if offset < 0 {
		return ""
	}
	return output.Int(offset)
}
