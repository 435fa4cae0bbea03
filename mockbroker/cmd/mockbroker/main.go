// Command mockbroker runs a mock RocketMQ cluster for local development. Clients in any language can use it, if they
// speak the remoting protocol. It prints the address to give clients, as NAMESRV_ADDR=host:port, and runs until it is
// interrupted. It is not for production.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rocketmq/rocketmq/internal/mockcmd"
)

func main() {
	mock := mockcmd.New(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(mock); err != nil {
		fmt.Fprintln(os.Stderr, "mockbroker:", err)
		os.Exit(1)
	}
}

func run(mock *mockcmd.Command) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt ends the process at once
	return mock.Run(ctx, func(nameServers string) { fmt.Printf(mockcmd.ReadyFormat, nameServers) })
}
