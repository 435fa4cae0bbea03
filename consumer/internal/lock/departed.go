package lock

import (
	"maps"
	"time"
)

const (
	// reconnectGrace is how long a member that has left the group gets to show that it only lost its connection.
	// A lock is also refused for that long before a departed member is suspected of holding it.
	reconnectGrace = 250 * time.Millisecond
	// graceGrowth multiplies the second of those times after each unlock in one departed member's name. The locks that
	// a member left behind are wanted as soon as it has gone. A lock that is refused later is far more likely to be
	// with a live member that still drains. So a locker makes five such unlocks at most, and usually one.
	graceGrowth = 4
)

// Departed returns the client ids that have recently left the group, and when each did. current is false while the
// group is known to have changed since, so that any of them may be back.
type Departed func() (leftAt map[string]time.Time, current bool)

// A departure is one member's leaving. If it comes back and leaves again, that is another.
type departure struct {
	clientID string
	at       time.Time
}

// A sweeper frees the locks that departed members have left on one broker. The broker does not tell who holds a lock,
// but it ignores an unlock from any other client. So the sweeper unlocks in the name of each departed member.
//
// It has a goroutine of its own while it works, so that the locker's requests do not wait for it.
// The locker's mutex guards its fields.
type sweeper struct {
	running bool
	grace   map[departure]time.Duration // for the next unlock in that name; missing before the first
}

// sweep starts the sweeper, unless it is running or has nothing to do.
func (h handover) sweep(l *locker) {
	l.mu.Lock()
	needed := !l.sweeper.running && len(l.wanted) > 0
	l.mu.Unlock()
	if !needed {
		return
	}
	clientID, locks := h.nextUnlock(l)
	if len(locks) == 0 {
		return
	}
	l.policy.env.Life.Go(func() {
		for len(locks) > 0 {
			// If this fails, the limit of Acquire ends the wait instead.
			_ = l.sendUnlock(clientID, locks)
			clientID, locks = h.nextUnlock(l)
		}
		l.retryOnce()
	})
}

// nextUnlock chooses the sweeper's next request, and notes it as made. It returns no locks if there is none.
// The member that left last comes first, because the others' locks have most likely been freed.
func (h handover) nextUnlock(l *locker) (clientID string, locks []*brokerLock) {
	leftAt, current := h.departed()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.sweeper
	maps.DeleteFunc(s.grace, func(d departure, _ time.Duration) bool { return !leftAt[d.clientID].Equal(d.at) })

	var chosen departure
	for id, at := range leftAt {
		if !current || time.Since(at) <= reconnectGrace || len(locks) > 0 && at.Before(chosen.at) {
			continue
		}
		d := departure{id, at}
		if suspects := s.suspectsLocked(l, d); len(suspects) > 0 {
			chosen = d
			locks = suspects
		}
	}
	s.running = len(locks) > 0
	if s.running {
		s.noteUnlockLocked(chosen, locks)
	}
	return chosen.clientID, locks
}

// suspectsLocked returns the locks that d's member may hold, and that have not been unlocked in its name.
func (s *sweeper) suspectsLocked(l *locker, d departure) (locks []*brokerLock) {
	grace := max(s.grace[d], reconnectGrace)
	for b := range l.wanted {
		if b.isWantedLocked() && time.Since(b.since) > grace && !b.unlockedFor[d] {
			locks = append(locks, b)
		}
	}
	return locks
}

func (s *sweeper) noteUnlockLocked(d departure, locks []*brokerLock) {
	if s.grace == nil {
		s.grace = map[departure]time.Duration{}
	}
	s.grace[d] = graceGrowth * max(s.grace[d], reconnectGrace)
	for _, b := range locks {
		if b.unlockedFor == nil {
			b.unlockedFor = map[departure]bool{}
		}
		b.unlockedFor[d] = true
	}
}
