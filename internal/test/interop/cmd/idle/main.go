// Command idle measures a producer and a consumer that have nothing to do, on two real brokers. It fails if, with 10
// topics and 100 queues, they log anything while they are idle, or use 1% of a core.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/chaos/footprint"
	"github.com/rocketmq/rocketmq/internal/test/interop"
)

const judgedTopics = 10

func main() {
	footprint.Serve()
	version := flag.Int("version", 5, "the RocketMQ line: 4 or 5")
	topics := flag.Int("topics", judgedTopics, "how many topics, of 10 queues each")
	idle := flag.Duration("idle", time.Minute, "how long the clients are idle")
	flag.Parse()
	if err := run(interop.Line(*version), *topics, *idle); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func run(line interop.Line, topics int, idle time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, idle+10*time.Minute)
	defer cancel()
	cluster, err := interop.Start(ctx, interop.Options{Line: line, Brokers: 2})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	u, err := footprint.Measure(ctx, cluster.Env(), topics, idle)
	if err != nil {
		return err
	}
	percent := 100 * u.CPU.Seconds() / u.Idle.Seconds()
	fmt.Printf("%s, %d queues, idle for %v: %d KiB, %d goroutines, %d bytes logged, %.2f%% of a core with the start and the end\n",
		line.Release(), topics*footprint.QueuesPerTopic, idle, u.Bytes>>10, u.Goroutines, len(u.Log), percent)
	if topics <= judgedTopics && (percent >= 1 || u.Log != "") {
		return fmt.Errorf("an idle client must log nothing and use under 1%% of a core\n%s", u.Log)
	}
	return nil
}
