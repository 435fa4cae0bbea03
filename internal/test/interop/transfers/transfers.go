// Package transfers is the kill run of sqltx. Sender processes debit accounts in one PostgreSQL database, and consumer
// processes credit them in another. Meanwhile processes are killed, and connections to the database are cut.
// Afterwards each debit must have exactly one credit, and each credit a debit.
package transfers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/dbserver"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

// Options describe a run.
type Options struct {
	Transfers int // debits to commit
	Rate      int // transfers that are begun each second
	Kills     int
	Cuts      int // of connections to the database
	Seed      uint64
	// NaiveCheck plants the mistake that sqltx prevents: its checks answer "no record, so roll back".
	NaiveCheck bool
	Progress   io.Writer
}

const (
	senderCount   = 3
	consumerCount = 2
	maxRate       = 10_000
	// patience is how long the number of debits or credits may stand still. Each round of checks takes a second.
	patience = 45 * time.Second
	// afterglow is how long the run goes on once every debit has its credit. A message that should have been rolled
	// back, or a repeat, has that long to do harm.
	afterglow = 4 * time.Second
)

// Run makes a run on a cluster that checks transactions every second. It starts PostgreSQL itself. An error says that
// the run could not be made, and Report.Err tells how it went.
func Run(ctx context.Context, env testenv.Env, opts Options) (_ *Report, err error) {
	if opts.Rate < senderCount || opts.Rate > maxRate {
		return nil, fmt.Errorf("the rate must be from %d to %d", senderCount, maxRate)
	}
	topic := testenv.Name("transfers")
	if err := env.CreateTopic(topic, 4); err != nil {
		return nil, err
	}
	server, err := dbserver.Start(ctx, dbserver.PostgreSQL)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	banks, err := createBanks(ctx, server.Addr)
	if err != nil {
		return nil, err
	}
	defer banks.close()
	link, err := newLink(server.Addr)
	if err != nil {
		return nil, err
	}
	defer link.close()
	home, err := os.MkdirTemp("", "rocketmq-transfers-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)

	r := &run{
		opts:   opts,
		banks:  banks,
		link:   link,
		random: rand.New(rand.NewPCG(opts.Seed, 0)),
		services: newServices(home, spec{
			NameServers:  env.NameServers,
			DatabaseAddr: link.addr,
			Topic:        topic,
			NaiveCheck:   opts.NaiveCheck,
		}),
	}
	defer func() { err = errors.Join(err, r.services.killAll()) }()
	return r.perform(ctx)
}

// A run is used by one goroutine.
type run struct {
	opts     Options
	banks    banks
	link     *link
	services *services
	random   *rand.Rand
	report   Report
}

func (r *run) perform(ctx context.Context) (*Report, error) {
	began := time.Now()
	if err := r.services.start(senderCount, r.opts.Rate/senderCount, consumerCount); err != nil {
		return nil, err
	}
	if err := r.transferUnderFaults(ctx); err != nil {
		return nil, err
	}
	if err := r.services.stopSending(); err != nil {
		return nil, err
	}
	if err := r.awaitCredits(ctx); err != nil {
		return nil, err
	}
	if err := r.services.killAll(); err != nil {
		return nil, err
	}

	books, err := r.banks.read(ctx)
	if err != nil {
		return nil, err
	}
	r.report.Took = time.Since(began)
	r.report.audit(books, r.services.events)
	return &r.report, nil
}

// transferUnderFaults returns once there are enough debits. It spreads the kills and cuts evenly over them.
func (r *run) transferUnderFaults(ctx context.Context) error {
	var progress standstill
	for {
		debits, err := r.banks.countDebits(ctx)
		if err != nil {
			return err
		}
		if progress.lasted(debits) > patience {
			return fmt.Errorf("the debits stand still at %d:\n%s", debits, r.services.output())
		}
		isDue := func(done, total int) bool { return done < total && debits >= (done+1)*r.opts.Transfers/(total+1) }
		switch {
		case isDue(r.report.Kills, r.opts.Kills):
			if err := r.services.killAndRestart(r.report.Kills, r.random); err != nil {
				return err
			}
			r.report.Kills++
			fmt.Fprintf(r.opts.Progress, "kill %d, at %d debits\n", r.report.Kills, debits)
		case isDue(r.report.Cuts, r.opts.Cuts):
			r.link.cut(r.report.Cuts%2 == 0)
			r.report.Cuts++
		case debits >= r.opts.Transfers:
			return nil
		default:
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// awaitCredits returns when every debit has had a credit for a while, or when credits have stopped coming.
func (r *run) awaitCredits(ctx context.Context) error {
	var progress standstill
	for {
		books, err := r.banks.read(ctx)
		if err != nil {
			return err
		}
		limit := patience
		if len(books.uncredited()) == 0 {
			limit = afterglow
		}
		if progress.lasted(len(books.debits)+len(books.credits)) > limit {
			return nil
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// A standstill measures for how long a count has been the same.
type standstill struct {
	count int
	since time.Time
}

func (s *standstill) lasted(count int) time.Duration {
	if count != s.count || s.since.IsZero() {
		*s = standstill{count: count, since: time.Now()}
	}
	return time.Since(s.since)
}
