// Command rocketmq sends and reads messages, and looks after the topics, groups and brokers of a RocketMQ cluster.
// Run it with --help, or read docs/cli.md.
package main

import (
	"os"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/topic"
)

func main() {
	os.Exit(cli.Main(
		topic.New,
	))
}
