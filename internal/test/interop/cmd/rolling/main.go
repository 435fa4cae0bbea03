// Command rolling restarts consumer groups of this library, Java and the official Go client on a real broker, and
// compares what each repeats, misses and holds up. It fails if this library falls short of its promise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq/internal/test/chaos/rolling"
	"github.com/rocketmq/rocketmq/internal/test/interop"
)

const allModes = "concurrent,orderly,by key,pop"

type options struct {
	clients, modes []string
	atOnce         int
}

func main() {
	rolling.Library().Serve()
	official().Serve()
	version := flag.Int("version", 0, "the RocketMQ line: 4 or 5; 0 is both")
	clients := flag.String("clients", "library,java,official", "which clients to run")
	modes := flag.String("modes", allModes, "which modes to run; pop runs only on 5.x")
	atOnce := flag.Int("parallel", 4, "how many cases run side by side")
	timeout := flag.Duration("timeout", 30*time.Minute, "the limit of the whole run")
	flag.Parse()
	lines := interop.Lines()
	if *version != 0 {
		lines = []interop.Line{interop.Line(*version)}
	}
	if err := run(lines, options{strings.Split(*clients, ","), strings.Split(*modes, ","), max(*atOnce, 1)}, *timeout); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func run(lines []interop.Line, opts options, timeout time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, line := range lines {
		err = errors.Join(err, runLine(ctx, line, opts))
	}
	return err
}

// cases returns the runs that the options choose, and that the cluster's line has.
func (opts options) cases(cluster *interop.Cluster) ([]rolling.Case, error) {
	for _, mode := range opts.modes {
		if !slices.Contains(strings.Split(allModes, ","), mode) {
			return nil, fmt.Errorf("-modes has %q, and takes %s", mode, allModes)
		}
	}
	known := map[string]rolling.Client{"library": rolling.Library().Client(), "java": java(cluster), "official": official().Client()}
	var cases []rolling.Case
	for _, name := range opts.clients {
		client, ok := known[name]
		if !ok {
			return nil, fmt.Errorf("-clients has %q, and takes library, java and official", name)
		}
		cases = append(cases, rolling.Cases(client)...)
		if client.Pops && cluster.Line == interop.V5 {
			cases = append(cases, rolling.PopCase(client))
		}
	}
	cases = slices.DeleteFunc(cases, func(c rolling.Case) bool { return !slices.Contains(opts.modes, c.Mode()) })
	if len(cases) == 0 {
		return nil, fmt.Errorf("on RocketMQ %v, none of -clients has one of -modes", cluster.Line)
	}
	return cases, nil
}

func runLine(ctx context.Context, line interop.Line, opts options) (err error) {
	cluster, err := interop.Start(ctx, interop.Options{Line: line})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	cases, err := opts.cases(cluster)
	if err != nil {
		return err
	}

	results, errs := make([]rolling.Result, len(cases)), make([]error, len(cases))
	var runs errgroup.Group
	runs.SetLimit(opts.atOnce)
	for i, c := range cases {
		runs.Go(func() error {
			name := fmt.Sprintf("%s, %s, %s", line.Release(), c.Client.Name, c.Mode())
			fmt.Fprintf(os.Stderr, "%s: started\n", name)
			if results[i], errs[i] = c.Run(ctx, cluster.Env()); errs[i] == nil && c.Client.Name == rolling.Library().Name {
				errs[i] = results[i].Err()
			}
			if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", name, errs[i])
			}
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, results[i])
			return nil
		})
	}
	_ = runs.Wait()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "broker\tclient\tmode\tmessages\tduplicates\tmisses\tlongest standstill\tlongest wait\tkeys")
	for i, c := range cases {
		if r := results[i]; r.Messages > 0 {
			keys := ""
			if r.Keys != nil {
				keys = r.Keys.String()
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%.2f s\t%.2f s\t%s\n",
				line.Release(), c.Client.Name, c.Mode(), r.Messages, r.Duplicates, r.Misses, r.Standstill.Seconds(), r.LongestWait.Seconds(), keys)
		}
	}
	return errors.Join(append(errs, table.Flush())...)
}
