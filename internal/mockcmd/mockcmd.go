// Package mockcmd is the mock broker as a command. "mockbroker" and "rocketmq mock" share it.
package mockcmd

import (
	"context"
	"errors"
	"flag"
	"net"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/mockbroker"
)

const (
	nameServerPort = "9876"
	brokerPort     = 10911
)

// ReadyFormat is the line that the commands print, with the name servers, once clients can connect.
const ReadyFormat = "NAMESRV_ADDR=%s\n"

// A Command is a mock cluster as flags describe it.
type Command struct{ opts mockbroker.Options }

// New adds the command's flags to flags.
func New(flags *flag.FlagSet) *Command {
	c := new(Command)
	opts := &c.opts
	flags.StringVar(&opts.Addr, "addr", "127.0.0.1:"+nameServerPort, "the name server's `host:port`; brokers listen on the same host")
	flags.IntVar(&opts.BrokerPort, "broker-port", 0, "the first broker's `port` (default 10911 beside a name server on 9876, otherwise a free one)")
	flags.StringVar(&opts.Dir, "dir", "", "keep the data in this `folder` (default a temporary one, removed on exit)")
	flags.IntVar(&opts.Brokers, "brokers", 1, "how many masters")
	flags.BoolVar(&opts.Replicas, "replicas", false, "give each master a read replica")
	flags.DurationVar(&opts.Retention, "retention", 72*time.Hour, "how long messages are kept")
	flags.DurationVar(&opts.CheckInterval, "check-interval", 0, "the time between rounds of transaction checks (default 30s, or 60s for version 4)")
	flags.Func("version", "the major `version` of RocketMQ to behave as: 4 or 5 (default 5)", func(line string) error {
		v, ok := map[string]mockbroker.Version{"4": mockbroker.V4, "5": mockbroker.V5}[line]
		opts.Version = v
		if !ok {
			return errors.New("want 4 or 5")
		}
		return nil
	})
	flags.Func("delay-levels", "`durations` from level 1, such as \"1s 5s 1m\" (default RocketMQ's 18)", func(list string) error {
		for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			d, err := time.ParseDuration(text)
			if err != nil {
				return err
			}
			opts.DelayLevels = append(opts.DelayLevels, d)
		}
		return nil
	})
	flags.Func("advertise", "the `host` at which clients reach the brokers, if it is not the host of the name server", func(host string) error {
		opts.Advertise = func(addr string) string { return host + addr[strings.LastIndexByte(addr, ':'):] }
		return nil
	})
	return c
}

// Run runs the cluster until ctx ends. It calls ready with the name servers once clients can connect.
func (c *Command) Run(ctx context.Context, ready func(nameServers string)) error {
	opts := c.opts
	if _, port, _ := net.SplitHostPort(opts.Addr); port == nameServerPort && opts.BrokerPort == 0 {
		opts.BrokerPort = brokerPort
	}
	cluster, err := mockbroker.Start(opts)
	if err != nil {
		return err
	}
	ready(strings.Join(cluster.Config().NameServers, ";"))
	<-ctx.Done()
	return cluster.Close()
}
