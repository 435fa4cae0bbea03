// Package cluster has the commands that show the brokers, and drain one.
package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

const help = `Show each broker with its version, role, disk and rates. The rates are messages a second, over the last 10 s.

It shows the brokers that the name servers list. They drop a broker that has stopped, so look for one that is missing.`

// A server is one item of "cluster --json". One that did not answer has an error, and no figures.
type server struct {
	Cluster  string   `json:"cluster"`
	Broker   string   `json:"broker"`
	ID       int64    `json:"id"`
	Role     string   `json:"role"`
	Address  string   `json:"address"`
	Writable bool     `json:"writable"`
	Version  string   `json:"version,omitempty"`
	DiskUsed *float64 `json:"disk_used,omitempty"`
	InRate   *float64 `json:"in_rate,omitempty"`
	OutRate  *float64 `json:"out_rate,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// New returns the command "cluster".
func New(app *cli.App) *cobra.Command {
	cmd := cli.Noun("cluster", "Show the brokers, or drain one", newDrain(app), newResume(app))
	cmd.Long = help
	cmd.RunE = app.WithAdmin(func(ctx context.Context, client *admin.Client, _ []string) error {
		brokers, err := list(ctx, client)
		if len(brokers) == 0 {
			return err
		}
		servers := make([]server, len(brokers))
		for i, b := range brokers {
			servers[i] = newServer(b)
		}
		printServers(app, servers)
		return cli.Partial(err)
	})
	return cmd
}

// list returns an error whenever it returns no broker.
func list(ctx context.Context, client *admin.Client) ([]admin.Broker, error) {
	brokers, err := client.Brokers(ctx)
	if len(brokers) == 0 && err == nil {
		return nil, errors.New("the name servers list no broker")
	}
	return brokers, err
}

func newServer(b admin.Broker) server {
	s := server{Cluster: b.Cluster, Broker: b.Name, ID: b.ID, Role: "replica", Address: b.Addr, Writable: b.Writable, Version: b.Version}
	if b.ID == 0 {
		s.Role = "master"
	}
	if b.Err != nil {
		s.Error = b.Err.Error()
		return s
	}
	s.InRate = &b.InRate
	s.OutRate = &b.OutRate
	if b.DiskUsed >= 0 {
		s.DiskUsed = &b.DiskUsed
	}
	return s
}

func printServers(app *cli.App, servers []server) {
	if app.JSON {
		app.Out.JSON(servers)
		return
	}
	table := app.Out.Table("CLUSTER", "BROKER", "ROLE", "ADDRESS", "VERSION", "DISK", "IN/S", "OUT/S", "STATE")
	for _, s := range servers {
		table.Row(s.Cluster, s.Broker, s.Role, s.Address, s.Version, figure("%.0f%%", s.DiskUsed, 100), figure("%.1f", s.InRate, 1), figure("%.1f", s.OutRate, 1), s.state())
	}
	table.Print()
}

func figure(format string, value *float64, scale float64) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(format, *value*scale)
}

func (s server) state() string {
	switch {
	case s.Error != "":
		return "error"
	case s.Writable:
		return "writable"
	case s.ID == 0:
		return "drained"
	}
	return "read-only"
}
