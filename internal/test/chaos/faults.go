package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/test/relay"
)

// cutGap is the time between the cuts of one fault, which is enough to connect again.
const cutGap = 400 * time.Millisecond

// inflict returns once all faults of a burst are over.
func (r *run) inflict(ctx context.Context, faults []fault) error {
	if len(faults) > 0 && faults[0].lasting {
		return r.inflictLasting(ctx, faults)
	}
	b := burst{start: time.Now(), faults: make([]happening, len(faults))}
	turns := map[target]*sync.Mutex{} // a process can be killed, frozen or drained only once at a time
	var all errgroup.Group
	for i, f := range faults {
		f = r.fitted(f)
		if turns[f.target] == nil {
			turns[f.target] = new(sync.Mutex)
		}
		h, turn := &b.faults[i], turns[f.target]
		h.fault = f
		all.Go(func() error {
			if err := backoff.Sleep(ctx, f.after); err != nil {
				return err
			}
			if f.kind >= kill {
				turn.Lock()
				defer turn.Unlock()
			}
			r.cfg.Logger.Info("fault begins", "fault", f)
			defer r.cfg.Logger.Info("fault ends", "fault", f)
			if err := r.strike(ctx, h); err != nil {
				return fmt.Errorf("%v: %w", f, err)
			}
			return nil
		})
	}
	err := all.Wait()
	// A demoted 5.5.1 master that was checking a transaction copies nothing for a minute. Its pair stores nothing then.
	if err == nil && b.has(func(f happening) bool { return f.kind == failover }) {
		err = r.awaitInSync(ctx)
	}
	b.end = r.history.now()
	r.history.addBurst(b)
	return err
}

func (r *run) strike(ctx context.Context, h *happening) error {
	switch h.target.role {
	case member:
		if h.kind.freezes() {
			return r.freezeMember(ctx, h)
		}
		return r.replaceMember(ctx, h)
	case topic, queue:
		heal, err := r.slowDownHandlers(ctx, h.target)
		if err != nil {
			return err
		}
		return errors.Join(backoff.Sleep(ctx, h.length), heal())
	case nameServer:
		return r.strikeServer(ctx, h, r.cluster.NameServers[h.target.index])
	default:
		return r.strikeBroker(ctx, h)
	}
}

// fitted returns f as it can happen in this cluster.
func (r *run) fitted(f fault) fault {
	replicas := r.cluster.Replicas
	switch {
	case f.target.role == nameServer:
		f.target.index %= len(r.cluster.NameServers)
	case f.kind.changesMaster():
		f.target.index %= replicas.Brokers
	case f.kind == kill && f.target.role == broker && replicas.serve(f.target.index) && replicas.Elected:
		f.kind = killThenFailover
	}
	return f
}

// master returns the server that is a broker's master now.
func (r *run) master(ctx context.Context, broker int) (Server, error) {
	if !r.cluster.Replicas.serve(broker) {
		return r.cluster.Brokers[broker], nil
	}
	return r.cluster.Replicas.Master(ctx, broker)
}

func (r *run) strikeBroker(ctx context.Context, h *happening) error {
	if h.kind.changesMaster() {
		if err := r.awaitInSync(ctx); err != nil {
			return err
		}
	}
	if h.restarts(h.target) {
		if err := r.quiet.begin(ctx, h.target.index); err != nil {
			return err
		}
	}
	master, err := r.master(ctx, h.target.index)
	switch {
	case err != nil:
		return err
	case h.kind.drains():
		return r.drainBroker(ctx, h, master)
	case h.kind == failover:
		h.starting = time.Now()
		return r.cluster.Replicas.Promote(ctx, h.target.index)
	default:
		return r.strikeServer(ctx, h, master)
	}
}

func (r *run) awaitInSync(ctx context.Context) error {
	if r.cluster.Replicas.AwaitInSync == nil {
		return nil
	}
	return r.cluster.Replicas.AwaitInSync(ctx)
}

// crash is the faults kill and killThenFailover, on a server.
func (r *run) crash(ctx context.Context, h *happening, s Server) error {
	r.down.Store(s.Addr, true)
	defer r.down.Delete(s.Addr)
	s.Kill()
	heal := s.Relay.Impair(relay.Fault{Refuse: true}) // the port is anybody's for now
	err := r.stayDown(ctx, h)
	heal()
	if err != nil {
		return err
	}
	if err := s.Start(ctx); err != nil || h.kind == kill {
		return err
	}
	return r.awaitInSync(ctx)
}

// stayDown returns when a crashed server is to start again: after the fault's length, and after its replica has taken over.
func (r *run) stayDown(ctx context.Context, h *happening) error {
	killed := time.Now()
	if err := backoff.Sleep(ctx, h.length); err != nil {
		return err
	}
	h.starting = time.Now()
	switch {
	case h.kind == kill:
		return nil
	case r.cluster.Replicas.Elected:
		h.starting = killed
		_, err := r.master(ctx, h.target.index)
		return err
	default:
		return r.cluster.Replicas.Promote(ctx, h.target.index)
	}
}

func (r *run) strikeServer(ctx context.Context, h *happening, s Server) error {
	switch h.kind {
	case cut:
		for end := time.Now().Add(h.length); time.Now().Before(end) && ctx.Err() == nil; _ = backoff.Sleep(ctx, cutGap) {
			s.Relay.Cut(h.share)
		}
		return ctx.Err()
	case kill, killThenFailover:
		return r.crash(ctx, h, s)
	}
	defer s.Relay.Impair(h.onRelay())()
	if h.kind == loseThenCut {
		defer s.Relay.Cut(h.share)
	}
	return backoff.Sleep(ctx, h.length)
}

func (f fault) onRelay() relay.Fault {
	return relay.Fault{
		Share:          f.share,
		Delay:          f.delayingBy,
		BytesPerSecond: f.bytesPerSecond,
		Blackhole:      f.kind == blackhole || f.kind == silence,
		LoseReplies:    f.kind == loseReplies || f.kind == loseThenCut,
	}
}

func (r *run) replaceMember(ctx context.Context, h *happening) error {
	p := r.members[h.target.index]
	r.members[h.target.index] = nil
	end := p.Kill
	if h.kind == restart {
		end = p.Stop
	}
	if err := end(); err != nil {
		return err
	}
	h.closeRanOut = r.closeRanOut[h.target.index].Swap(false)
	h.struck = r.history.now()
	if err := backoff.Sleep(ctx, h.length); err != nil {
		return err
	}
	return r.startMember(h.target.index)
}

func (r *run) freezeMember(ctx context.Context, h *happening) error {
	p := r.members[h.target.index]
	if err := p.Freeze(); err != nil {
		return err
	}
	err := r.stayFrozen(ctx, h)
	if h.kind == freezeThenRestart {
		p.AskToStop()
	}
	h.struck = r.history.now()
	if err := errors.Join(err, p.Thaw()); err != nil || h.kind == freeze {
		return err
	}
	r.members[h.target.index] = nil
	if err := p.Stop(); err != nil {
		return err
	}
	h.closeRanOut = r.closeRanOut[h.target.index].Swap(false)
	h.struck = r.history.now()
	return r.startMember(h.target.index)
}

// stayFrozen returns when a frozen member is to be thawed. It cuts the brokers' connections, because a broker would
// otherwise take two minutes to drop the member.
func (r *run) stayFrozen(ctx context.Context, h *happening) error {
	var brokers []int
	for i := range Brokers {
		master, err := r.master(ctx, i)
		if err != nil {
			return err
		}
		master.Relay.Cut(0)
		brokers = append(brokers, i)
	}
	if err := backoff.Sleep(ctx, h.length); err != nil {
		return err
	}
	return r.quiet.begin(ctx, brokers...)
}

// startMember gives a process the home of the one before it, and so its broadcast offsets.
func (r *run) startMember(i int) (err error) {
	spec := memberSpec{NameServers: r.cfg.NameServers, Groups: r.groups, Timeout: r.Plan.timeout, Bug: r.bug, SlowDir: r.slowDir()}
	for _, b := range r.cluster.Brokers {
		spec.Brokers = append(spec.Brokers, b.Name)
	}
	r.members[i], err = memberRole().Start(filepath.Join(r.dir, fmt.Sprint("member-", i)), spec, func(e event) {
		switch {
		case e.SlowCallBegan:
			r.slowCalls.Add(1)
		case e.CloseRanOut:
			r.closeRanOut[i].Store(true)
		default:
			e.Delivery.Member = uint8(i)
			r.history.deliver(e.Delivery)
		}
	})
	return err
}
