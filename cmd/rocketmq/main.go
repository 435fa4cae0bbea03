// Command rocketmq sends and reads messages, and looks after the topics, groups and brokers of a RocketMQ cluster.
// Run it with --help, or read docs/cli.md.
package main

import (
	"os"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/cluster"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/dlq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/doctor"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/find"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/group"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/mock"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/send"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/tail"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/command/topic"
)

func main() {
	os.Exit(cli.Main(
		cluster.New,
		doctor.New,
		dlq.New,
		find.New,
		group.New,
		mock.New,
		send.New,
		tail.New,
		topic.New,
	))
}
