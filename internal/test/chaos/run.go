package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/test/chaos/child"
	"github.com/rocketmq/rocketmq/producer"
)

const (
	defaultStallLimit = 30 * time.Second
	lookGap           = 50 * time.Millisecond
	progressGap       = 5 * time.Second
)

// Options describe a run.
type Options struct {
	Seed     uint64
	Plan     Plan
	Messages int       // the run goes on until so many are acknowledged
	Rate     int       // messages offered each second
	Progress io.Writer // may be nil
	ByKey    bool      // the consumers have an OrderKey, and the messages have many keys
	Pop      bool      // the consumers pop, which needs 5.x

	// For tests of the checker.
	groups     []group
	bug        bug
	stallLimit time.Duration
	patience   time.Duration // with messages that are owed, while none arrives
}

type run struct {
	Options
	cluster      Cluster
	down         sync.Map // has the Addr of each server that is killed and has not started again
	quiet        quiet
	cfg          rocketmq.Config
	dir          string
	began        time.Time
	history      *history
	members      [members]*child.Process
	closeRanOut  [members]atomic.Bool // see happening; it is of the member's current process
	transactions atomic.Int64
	slowCalls    atomic.Int64                  // that have begun, in all members
	toClose      []func(context.Context) error // clients, which stay for the transaction checks and dead letters
}

// Run works the cluster through the plan, and returns the checker's report. An error means that the run itself failed.
// ctx should have a deadline.
func Run(ctx context.Context, c Cluster, opts Options) (*Report, error) {
	if opts.Plan.hasFailovers() && c.Replicas == nil {
		return nil, errors.New("the plan has failovers, but the cluster has no replicas")
	}
	if opts.Pop && (opts.ByKey || !c.V5) {
		return nil, errors.New("POP needs RocketMQ 5.x, and has no order by key")
	}
	if opts.groups == nil {
		opts.groups = groupsOf(opts)
	}
	opts.stallLimit = cmp.Or(opts.stallLimit, defaultStallLimit)
	opts.patience = cmp.Or(opts.patience, lockLifetime)
	dir, err := os.MkdirTemp("", "chaos-")
	if err != nil {
		return nil, err
	}
	r := &run{Options: opts, cluster: c, dir: dir, began: time.Now(), history: newHistory(opts.groups, opts.stallLimit)}
	end, err := r.perform(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w\nthe clients' logs are in %s", err, dir)
	}
	report := r.history.check(end)
	report.Seed, report.Took = opts.Seed, end.Sub(r.began)
	if opts.ByKey && report.Overtaken == 0 {
		report.breaks(keysInParallel, "none did in %d deliveries", report.Deliveries)
	}
	if report.Err() != nil && opts.bug == noBug {
		report.Logs = dir
		return report, nil
	}
	return report, os.RemoveAll(dir)
}

// perform returns when the run ended, after which nothing more is recorded.
func (r *run) perform(ctx context.Context) (end time.Time, err error) {
	log, err := os.Create(filepath.Join(r.dir, "run.log"))
	if err != nil {
		return end, err
	}
	defer log.Close()
	var nameServers []string
	for _, s := range r.cluster.NameServers {
		nameServers = append(nameServers, s.Relay.Addr())
	}
	r.cfg = clientConfig(nameServers, r.Plan.timeout, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	for _, g := range r.groups {
		if err := r.cluster.CreateTopic(g.topic(), queuesPerBroker); err != nil {
			return end, err
		}
	}
	for _, topic := range []string{sideTopic, quietTopic} {
		if err := r.cluster.CreateTopic(topic, queuesPerBroker); err != nil {
			return end, err
		}
	}

	if err := r.warmUp(ctx); err != nil {
		return end, err
	}

	defer func() {
		for _, closeClient := range r.toClose {
			err = errors.Join(err, closeClient(ctx))
		}
		for _, p := range r.members {
			if p != nil {
				err = errors.Join(err, p.Stop())
			}
		}
	}()
	for i := range r.members {
		if err := r.startMember(i); err != nil {
			return end, err
		}
	}
	stalled, err := r.sendThroughFaults(ctx)
	if err == nil {
		err = r.drain(ctx, stalled)
	}
	return time.Now(), err
}

// warmUp has the brokers create the groups, through clients that wait for them. A cold broker can take longer over a
// first heartbeat than the run's short timeout. It then lists the client that gave up for two minutes.
func (r *run) warmUp(ctx context.Context) error {
	cfg := r.cfg
	cfg.RequestTimeout = operatorPatience
	for _, g := range r.groups {
		if g.broadcasts() {
			continue
		}
		c, err := consumer.NewPull(cfg, consumer.PullOptions{Group: g.String(), Start: rocketmq.Earliest()})
		if err != nil {
			return err
		}
		if err := errors.Join(c.Subscribe(ctx, g.topic(), rocketmq.Filter{}), c.Start(ctx), c.Close(ctx)); err != nil {
			return fmt.Errorf("warm up group %v: %w", g, err)
		}
	}
	return nil
}

func (r *run) sendThroughFaults(ctx context.Context) (stalled bool, err error) {
	var producers [2]*producer.Producer
	for i, compression := range []producer.Compression{producer.Zlib, producer.Zstd} {
		if producers[i], err = r.newProducer(compression); err != nil {
			return false, err
		}
		r.toClose = append(r.toClose, producers[i].Close)
	}
	sending, stop := context.WithCancel(ctx)
	var senders sync.WaitGroup
	for i, s := range r.senders() {
		senders.Go(func() { r.drive(sending, producers[i%2], i, s) })
	}
	for i := range Brokers {
		senders.Go(func() { r.feedQuietTopic(sending, producers[i%2], i) })
		senders.Go(func() { r.watchMaster(sending, i) })
	}
	stalled, err = r.followPlan(ctx)
	stop()
	senders.Wait()
	return stalled, errors.Join(err, producers[0].Flush(ctx), producers[1].Flush(ctx))
}

// followPlan stops at the first stall, or offset that stays back, so that the logs end with it.
func (r *run) followPlan(ctx context.Context) (stalled bool, err error) {
	// The start counts as a burst without faults: every queue must move before the first real one.
	bursts := append([][]fault{nil}, r.Plan.bursts...)
	for i, faults := range bursts {
		if err := r.inflict(ctx, faults); err != nil {
			return false, err
		}
		calm := time.Now()
		err := r.await(ctx, "waiting for queues to move", func() (moved bool) {
			moved, stalled = r.history.recovered(i == len(bursts)-1)
			return moved || stalled
		})
		if err != nil || stalled {
			return stalled, err
		}
		moving := time.Since(calm)
		err = r.await(ctx, "waiting for offsets to be repaired", func() (repaired bool) {
			repaired, stalled = r.history.repaired(i == len(bursts)-1)
			return repaired || stalled
		})
		if err != nil || stalled {
			return stalled, err
		}
		r.quiet.end()
		r.tell(fmt.Sprintf("%d of %d faults over, moving after %v, no offset behind after %v",
			len(slices.Concat(bursts[:i+1]...)), len(slices.Concat(bursts...)), moving.Round(lookGap), time.Since(calm).Round(lookGap)))
	}
	return false, r.await(ctx, "sending", func() bool {
		acked, _, _ := r.history.counts()
		return acked >= r.Messages
	})
}

// drain waits until no message is owed, or their number has stopped falling.
func (r *run) drain(ctx context.Context, stalled bool) error {
	client, err := admin.New(r.cfg)
	if err != nil {
		return err
	}
	r.toClose = append(r.toClose, client.Close)
	patience := r.patience
	if stalled {
		patience = 0
	}
	fewest, since := -1, time.Now()
	return r.await(ctx, "draining", func() bool {
		r.readDeadLetters(ctx, client)
		_, owed, _ := r.history.counts()
		if owed != fewest {
			fewest, since = owed, time.Now()
		}
		return owed == 0 || time.Since(since) > patience
	})
}

func (r *run) readDeadLetters(ctx context.Context, client *admin.Client) {
	for _, g := range r.groups {
		for msg, err := range client.DeadLetters(ctx, g.String(), time.Time{}) {
			if err != nil { // those that it hides stay owed
				r.cfg.Logger.Info("reading dead letters failed", "group", g, "error", err)
				break
			}
			r.history.deadLetter(serialOf(msg.Body))
		}
	}
}

// await polls done, shows progress, and fails if a member process has ended by itself.
func (r *run) await(ctx context.Context, what string, done func() bool) error {
	for told := time.Now(); !done(); {
		for i, p := range r.members {
			select {
			case <-p.Exited():
				r.members[i] = nil
				return errors.Join(fmt.Errorf("member %d has ended", i), p.Stop())
			default:
			}
		}
		if time.Since(told) > progressGap {
			told = time.Now()
			r.tell(what)
		}
		if err := backoff.Sleep(ctx, lookGap); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
	return nil
}

func (r *run) tell(what string) {
	if r.Progress != nil {
		acked, owed, duplicates := r.history.counts()
		fmt.Fprintf(r.Progress, "%6v %8d acknowledged %7d owed %7d duplicates  %s\n", time.Since(r.began).Round(time.Second), acked, owed, duplicates, what)
	}
}
