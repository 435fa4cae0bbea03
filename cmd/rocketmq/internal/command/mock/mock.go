// Package mock has the command that runs a mock cluster.
package mock

import (
	"flag"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
	"github.com/rocketmq/rocketmq/internal/mockcmd"
)

const help = `Run a mock RocketMQ cluster for local development. It is not for production.
Clients in any language can use it, if they speak the remoting protocol. It does not serve gRPC.

It prints the address to give clients, as NAMESRV_ADDR=host:port, and runs until Ctrl-C.`

// An address is what "mock --json" prints.
type address struct {
	NameServers string `json:"namesrv_addr"`
}

// New returns the command "mock".
func New(app *cli.App) *cobra.Command {
	flags := flag.NewFlagSet("mock", flag.ContinueOnError)
	mock := mockcmd.New(flags)
	cmd := &cobra.Command{Use: "mock", Short: "Run a mock cluster on this machine", Long: help, Args: cli.Args()}
	cmd.Flags().AddGoFlagSet(flags)
	cmd.Flag("check-interval").DefValue = "0" // its usage tells the default, and help would add "0s"
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("namesrv") || cmd.Flags().Changed("url") {
			return cli.Usagef("the mock connects to no cluster; --addr says where it listens")
		}
		return mock.Run(cmd.Context(), func(nameServers string) {
			if app.JSON {
				app.Out.JSONLine(address{nameServers})
			} else {
				app.Out.Printf(mockcmd.ReadyFormat, nameServers)
			}
		})
	}
	return cmd
}
