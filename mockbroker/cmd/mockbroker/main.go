// Command mockbroker runs a mock RocketMQ cluster for local development, in any language. It prints the address to
// give clients, as NAMESRV_ADDR=host:port, and runs until it is interrupted. It is not for production.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rocketmq/rocketmq/mockbroker"
)

const (
	nameServerPort = "9876"
	brokerPort     = 10911
)

func main() {
	if err := run(parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "mockbroker:", err)
		os.Exit(1)
	}
}

func parseFlags() (opts mockbroker.Options) {
	flag.StringVar(&opts.Addr, "addr", "127.0.0.1:"+nameServerPort, "the name server's `host:port`; brokers listen on the same host")
	flag.IntVar(&opts.BrokerPort, "broker-port", 0, "the first broker's `port` (default 10911 beside a name server on 9876, otherwise a free one)")
	flag.StringVar(&opts.Dir, "dir", "", "keep the data in this `folder` (default a temporary one, removed on exit)")
	flag.IntVar(&opts.Brokers, "brokers", 1, "how many masters")
	flag.BoolVar(&opts.Replicas, "replicas", false, "give each master a read replica")
	flag.DurationVar(&opts.Retention, "retention", 72*time.Hour, "how long messages are kept")
	flag.DurationVar(&opts.CheckInterval, "check-interval", 0, "between rounds of transaction checks (default 30s, or 60s for version 4)")
	flag.Func("version", "the RocketMQ `line` to imitate: 4 or 5 (default 5)", func(line string) error {
		v, ok := map[string]mockbroker.Version{"4": mockbroker.V4, "5": mockbroker.V5}[line]
		opts.Version = v
		if !ok {
			return errors.New("want 4 or 5")
		}
		return nil
	})
	flag.Func("delay-levels", "`durations` from level 1, such as \"1s 5s 1m\" (default RocketMQ's 18)", func(list string) error {
		for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			d, err := time.ParseDuration(text)
			if err != nil {
				return err
			}
			opts.DelayLevels = append(opts.DelayLevels, d)
		}
		return nil
	})
	flag.Func("advertise", "the `host` at which clients reach the brokers, if not the one in -addr", func(host string) error {
		opts.Advertise = func(addr string) string { return host + addr[strings.LastIndexByte(addr, ':'):] }
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if _, port, _ := net.SplitHostPort(opts.Addr); port == nameServerPort && opts.BrokerPort == 0 {
		opts.BrokerPort = brokerPort
	}
	return opts
}

func run(opts mockbroker.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := mockbroker.Start(opts)
	if err != nil {
		return err
	}
	fmt.Printf("NAMESRV_ADDR=%s\n", strings.Join(cluster.Config().NameServers, ";"))
	<-ctx.Done()
	stop() // a second interrupt ends the process at once
	return cluster.Close()
}
