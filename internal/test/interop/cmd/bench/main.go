// Command bench measures this library beside the Java client, the official Go client, and the ceiling: a program that
// writes ready-made frames and decodes nothing. They take turns on one real broker, each in a process of its own.
//
// A row starts with rounds that are not counted. Bodies are 1 KiB unless the row says otherwise, with a tag and one key,
// on 8 queues. A send round lasts 0.7 s or 150,000 messages; a drain is timed from its first message to its last.
// CPU and allocations are the whole process's, the building of each message included. The run fails unless every
// message was stored or handled. This library has default options, except in the row drain-reuse. Java has the binary
// header, its faster one. In the row drain-heap, each Go client's process holds 64 MiB of other live memory.
// The rows bykey and bykey-cpu drain 1,000 keys in order, and fail if a key's messages overlap or are out of order.
// The row pop needs -version 5. It is timed until the last acknowledgement is answered, and Java has the JSON header.
// A full run writes 10 GB or more to the temporary folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

// maxWaitingRounds bounds the counted rounds of a row whose handlers sleep.
const maxWaitingRounds = 3

type options struct {
	line            interop.Line
	rows, clients   string
	warmUps, rounds int
	scale           float64
	profile         string
}

func main() {
	if err := command(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func command() error {
	if name := os.Getenv(workerVariable); name != "" {
		return serve(name)
	}
	var opts options
	flag.IntVar((*int)(&opts.line), "version", 4, "the broker's line: 4 or 5")
	flag.StringVar(&opts.rows, "rows", strings.Join(rowNames(), ","), "the rows to run")
	flag.StringVar(&opts.clients, "clients", strings.Join(clientOrder, ","), "the clients to run")
	flag.IntVar(&opts.warmUps, "warmups", 3, "rounds that come first and are not counted; a JVM needs about three")
	flag.IntVar(&opts.rounds, "rounds", 5, "counted rounds, whose median is reported")
	flag.Float64Var(&opts.scale, "scale", 1, "multiplies each round's length and each backlog")
	flag.StringVar(&opts.profile, "cpuprofile", "", "write a CPU profile of this library's process to this `file`; of bykey's if -clients leaves out library")
	chart := flag.String("svg", "", "write the chart to this `file`; the tables go to standard output")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	results, err := run(ctx, opts, os.Stderr)
	if len(results) > 0 {
		fmt.Print(tables(opts, results))
		if *chart != "" {
			err = errors.Join(err, os.WriteFile(*chart, []byte(svg(opts, results)), 0o644))
		}
	}
	return err
}

func rowNames() (names []string) {
	for _, r := range allRows() {
		names = append(names, r.name)
	}
	return names
}

func choose(flag, list string, known []string) ([]string, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("-%s: no %q among %s", flag, name, strings.Join(known, ","))
		}
	}
	return names, nil
}

// A scheduler gives the clients their turns, and owns their processes.
type scheduler struct {
	options
	progress io.Writer
	workers  map[string]worker
	profiled string // the client whose CPU profile is written
}

// run returns the rows that it finished, also after an error.
func run(ctx context.Context, opts options, progress io.Writer) (results []result, err error) {
	names, rowsErr := choose("rows", opts.rows, rowNames())
	clients, clientsErr := choose("clients", opts.clients, clientOrder)
	if err := errors.Join(rowsErr, clientsErr); err != nil {
		return nil, err
	}
	if opts.warmUps < 1 || opts.rounds < 1 || opts.scale <= 0 {
		return nil, errors.New("-warmups, -rounds and -scale must be positive")
	}
	s := scheduler{opts, progress, map[string]worker{}, library}
	if !slices.Contains(clients, library) {
		s.profiled = byKey
	}
	defer func() {
		for _, w := range s.workers {
			err = errors.Join(err, w.Close())
		}
	}()
	for _, distant := range []bool{false, true} {
		var rows []row
		for _, r := range allRows() {
			r.clients = slices.DeleteFunc(slices.Clone(r.clients), func(c string) bool { return !slices.Contains(clients, c) })
			switch {
			case r.distant != distant || !slices.Contains(names, r.name) || len(r.clients) == 0:
			case r.runsOn(opts.line):
				rows = append(rows, r)
			default:
				fmt.Fprintf(progress, "leaving out the row %s, which needs -version 5\n", r.name)
			}
		}
		done, err := s.runRows(ctx, rows)
		if results = append(results, done...); err != nil {
			return results, err
		}
	}
	return results, nil
}

func (s *scheduler) runRows(ctx context.Context, rows []row) (results []result, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	fmt.Fprintln(s.progress, "starting RocketMQ", s.line)
	st, err := newStage(ctx, s.line, rows[0].distant)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, st.close()) }()
	for _, r := range rows {
		r.job.Messages = queues * max(1, int(float64(r.job.Messages)*s.scale/queues))
		r.job.Duration = time.Duration(float64(r.job.Duration) * s.scale)
		res := result{r, map[string][]outcome{}}
		first, last := 1-s.warmUps, s.rounds
		if r.fresh {
			first, last = 1, 1
		}
		if r.waits() {
			first, last = 0, min(last, maxWaitingRounds)
		}
		for round := first; round <= last; round++ {
			for _, name := range turns(r.clients, round) {
				o, err := s.turn(ctx, st, r, name, round <= 0)
				if err != nil {
					return results, fmt.Errorf("%s, %s: %w", r.name, name, err)
				}
				fmt.Fprintf(s.progress, "%-13s round %d/%d %-9s %9.0f/s %7.1f µs CPU\n", r.name, round, last, name, o.rate(), o.cpuMicros())
				if round > 0 {
					res.rounds[name] = append(res.rounds[name], o)
				}
			}
		}
		results = append(results, res)
	}
	return results, nil
}

// turns orders the clients for a round. The broker is still flushing one client's work during the next one's turn, so
// none may always follow the same.
func turns(clients []string, round int) []string {
	order := slices.Clone(clients)
	rand.New(rand.NewPCG(1, uint64(round))).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	return order
}

func (s *scheduler) turn(ctx context.Context, st *stage, r row, name string, warmUp bool) (outcome, error) {
	if r.fresh {
		w, err := startWorker(ctx, s.line, name, "")
		if err != nil {
			return outcome{}, err
		}
		o, err := st.measure(ctx, w, r, r.job)
		return o, errors.Join(err, w.Close())
	}
	j, repeats := r.job, 1
	if name == byKey {
		j.ByKey = true
		j.Duration = 0 // it is quick enough to drain the whole backlog
	}
	process := r.processOf(name)
	if s.workers[process] == nil {
		profile := ""
		if name == s.profiled {
			profile = s.profile
		}
		w, err := startWorker(ctx, s.line, process, profile)
		if err != nil {
			return outcome{}, err
		}
		s.workers[process] = w
		repeats = 4 // a new JVM, the broker's too, needs seconds of work to compile its hot code
	}
	if r.waits() {
		return st.measure(ctx, s.workers[process], r, j)
	}
	if warmUp && (name == java || name == autoBatch) && j.Work != relay {
		j.Duration *= 3
	}
	for ; ; repeats-- {
		if o, err := st.measure(ctx, s.workers[process], r, j); err != nil || repeats == 1 {
			return o, err
		}
	}
}
