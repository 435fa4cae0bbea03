package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"
)

// Defaults are a command's size of run.
type Defaults struct {
	Messages, Rate, Faults, PerBurst int
	Longest                          time.Duration
}

// handoverWait is the consumers' default, which a freeze has to outlast.
const handoverWait = 5 * time.Second

// Main is the body of a command that runs a random plan. Once the flags are parsed, replicated tells whether the plan
// is to have failovers. run gets the RocketMQ line, 4 or 5.
func Main(d Defaults, replicated func() bool, run func(ctx context.Context, line int, opts Options) (*Report, error)) {
	ServeMember()
	opts := Options{Progress: os.Stdout}
	flag.Uint64Var(&opts.Seed, "seed", 1, "decides the faults")
	flag.IntVar(&opts.Messages, "messages", d.Messages, "acknowledged messages, at least")
	flag.IntVar(&opts.Rate, "rate", d.Rate, "messages offered each second")
	flag.BoolVar(&opts.ByKey, "by-key", false, "run the consumers that have an OrderKey, in place of the others")
	flag.BoolVar(&opts.Pop, "pop", false, "run the consumers that pop, in place of the others; it needs -version 5")
	var (
		line     = flag.Int("version", 5, "the RocketMQ line: 4 or 5")
		faults   = flag.Int("faults", d.Faults, "how many faults")
		perBurst = flag.Int("burst", d.PerBurst, "how many of them overlap")
		longest  = flag.Duration("longest", d.Longest, "the longest fault, not counting a server's start; requests time out in a third of it")
		lasting  = flag.Int("lasting", 4, "how many more bursts have faults that last until the other queues have moved; each takes twice -longest or more")
		drains   = flag.Bool("drains", true, "add a read-only broker, a frozen consumer or a wipeWritePerm to each burst")
		timeout  = flag.Duration("timeout", 30*time.Minute, "the limit of the whole run")
	)
	flag.Parse()
	err := errors.New("-version is 4 or 5, and -rate, -burst and -longest are above zero")
	if (*line == 4 || *line == 5) && opts.Rate > 0 && *perBurst > 0 && *longest > 0 {
		opts.Plan = RandomPlan(opts.Seed, *faults, *perBurst, *longest)
		if *drains {
			opts.Plan = opts.Plan.WithDrainsAndFreezes(opts.Seed, handoverWait)
		}
		if replicated() {
			opts.Plan = opts.Plan.WithFailovers(opts.Seed)
		}
		opts.Plan = opts.Plan.WithLastingFaults(opts.Seed, *lasting, 2**longest)
		err = runAndPrint(*timeout, func(ctx context.Context) (*Report, error) { return run(ctx, *line, opts) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func runAndPrint(timeout time.Duration, run func(context.Context) (*Report, error)) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report, err := run(ctx)
	if report != nil {
		fmt.Println(report)
		err = errors.Join(err, report.Err())
	}
	return err
}
