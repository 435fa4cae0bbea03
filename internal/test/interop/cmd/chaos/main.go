// Command chaos makes a long chaos run on two real brokers and two real name servers.
package main

import (
	"context"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/chaos"
	"github.com/rocketmq/rocketmq/internal/test/interop"
)

func main() {
	defaults := chaos.Defaults{Messages: 100_000, Rate: 1200, Faults: 30, PerBurst: 5, Longest: 6 * time.Second}
	chaos.Main(defaults, func(ctx context.Context, line int, opts chaos.Options) (*chaos.Report, error) {
		return interop.RunChaos(ctx, interop.Line(line), 2, opts)
	})
}
