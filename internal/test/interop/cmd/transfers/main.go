// Command transfers makes the kill run of sqltx, on PostgreSQL and one real broker. It exits with status 1 unless each
// debit has exactly one credit, and each credit a debit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/rocketmq/rocketmq/internal/test/interop"
	"github.com/rocketmq/rocketmq/internal/test/interop/transfers"
)

func main() {
	transfers.ServeChild()
	opts := transfers.Options{Progress: os.Stderr}
	version := flag.Int("version", 5, "the RocketMQ line, 4 or 5")
	flag.IntVar(&opts.Transfers, "transfers", 20_000, "debits to commit")
	flag.IntVar(&opts.Rate, "rate", 150, "transfers to begin each second")
	flag.IntVar(&opts.Kills, "kills", 100, "kills of a sender or a consumer")
	flag.IntVar(&opts.Cuts, "cuts", 20, "cuts of all connections to the database")
	flag.Uint64Var(&opts.Seed, "seed", 1, "chooses which processes are killed")
	flag.BoolVar(&opts.NaiveCheck, "naive", false, `answer checks with "no record, so roll back"; the run should then fail`)
	flag.Parse()
	if err := run(interop.Line(*version), opts); err != nil {
		log.Fatal("FAIL: ", err)
	}
	fmt.Println("PASS")
}

func run(line interop.Line, opts transfers.Options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// A message gets as many checks as on a stock broker, though they come sooner.
	cluster, err := interop.Start(ctx, interop.Options{Line: line, BrokerProperties: map[string]string{"transactionCheckMax": "15"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	report, err := transfers.Run(ctx, cluster.Env(), opts)
	if err != nil {
		return err
	}
	fmt.Println(report)
	return report.Err()
}
