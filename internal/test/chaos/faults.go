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
	turns := map[target]*sync.Mutex{} // a process can be killed only once at a time
	var all errgroup.Group
	for i, f := range faults {
		if f.target.role == nameServer {
			f.target.index %= len(r.cluster.NameServers)
		}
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
	b.end = r.history.now()
	r.history.addBurst(b)
	return err
}

func (r *run) strike(ctx context.Context, h *happening) error {
	switch h.target.role {
	case member:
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
		return r.strikeServer(ctx, h, *r.masters[h.target.index].Load())
	}
}

// failOver changes a broker's master. Later faults strike the new one.
func (r *run) failOver(h *happening) error {
	h.starting = time.Now()
	master, err := r.cluster.Failover(h.target.index)
	r.masters[h.target.index].Store(&master)
	return err
}

func (r *run) strikeServer(ctx context.Context, h *happening, s Server) error {
	switch h.kind {
	case cut:
		for end := time.Now().Add(h.length); time.Now().Before(end) && ctx.Err() == nil; _ = backoff.Sleep(ctx, cutGap) {
			s.Relay.Cut(h.share)
		}
		return ctx.Err()
	case failover:
		return r.failOver(h)
	case kill, killThenFailover:
		s.Kill()
		heal := s.Relay.Impair(relay.Fault{Refuse: true}) // the port is anybody's for now
		err := backoff.Sleep(ctx, h.length)
		if heal(); err != nil {
			return err
		}
		h.starting = time.Now()
		if h.kind == killThenFailover {
			if err := r.failOver(h); err != nil {
				return err
			}
		}
		return s.Start(ctx)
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
	h.struck = r.history.now()
	if err := backoff.Sleep(ctx, h.length); err != nil {
		return err
	}
	return r.startMember(h.target.index)
}

// startMember gives a process the home of the one before it, and so its broadcast offsets.
func (r *run) startMember(i int) (err error) {
	spec := memberSpec{NameServers: r.cfg.NameServers, Groups: r.groups, Timeout: r.Plan.timeout, Bug: r.bug, SlowDir: r.slowDir()}
	for _, b := range r.cluster.Brokers {
		spec.Brokers = append(spec.Brokers, b.Name)
	}
	r.members[i], err = memberRole().Start(filepath.Join(r.dir, fmt.Sprint("member-", i)), spec, func(e event) {
		if e.SlowCallBegan {
			r.slowCalls.Add(1)
			return
		}
		e.Delivery.Member = uint8(i)
		r.history.deliver(e.Delivery)
	})
	return err
}
