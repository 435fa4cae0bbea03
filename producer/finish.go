package producer

import "slices"

// unlock passes on what was finished before it lets go, which keeps callbacks in order.
func (l *lane) unlock() {
	l.abortOrphans()
	if len(l.line) > 2*l.waiting {
		l.line = slices.DeleteFunc(l.line, func(s *pending) bool { return s.finished })
	}
	if l.freed > 0 {
		l.p.room.give(l.freed)
		l.freed = 0
	}
	if len(l.completed) > 0 {
		l.passOn()
	}
	l.mu.Unlock()
}

// passOn hands the completed messages to their senders, in runs. They may be recycled from then on.
func (l *lane) passOn() {
	l.p.sent.Add(l.stored)
	for rest := l.completed; len(rest) > 0; {
		w, n := rest[0].waiter, 1
		for n < len(rest) && rest[n].waiter == w {
			n++
		}
		if w != nil {
			w.add(-n)
		} else {
			l.p.callbacks.add(rest[:n])
		}
		rest = rest[n:]
	}
	clear(l.completed)
	l.completed, l.stored = l.completed[:0], 0
}

// finish ends s, whose result is already filled in as far as it goes. l.mu is held, here and below.
func (l *lane) finish(s *pending, err error) {
	l.leaveLine(s)
	l.unchain(s)
	s.finished, s.err, s.Body, s.Properties, s.buffer = true, err, nil, nil, nil
	l.completed = append(l.completed, s)
	if !s.written { // or else its request holds its bytes until the attempt ends
		l.free(s)
	}
	if err == nil {
		l.stored++
		return
	}
	l.p.failed.Add(1)
	if s.mode == ModeBatch && s.keyed && l.kind == pinned && s.res.offsetID == "" {
		s.waiter.fail(l, s.key)
	}
}

func (l *lane) free(s *pending) { l.freed, s.cost = l.freed+s.cost, 0 }

// fail ends s for cause. The messages behind it with its key are aborted, unless they fail for a cause of their own
// under the same lock.
func (l *lane) fail(s *pending, cause error) {
	if s.nextOfKey != nil {
		l.orphans = append(l.orphans, s.nextOfKey)
	}
	l.finish(s, s.endedBy(cause))
}

// abortOrphans spares a message that is part of an attempt under way, which may yet store it, but not a retry of it.
func (l *lane) abortOrphans() {
	for _, s := range l.orphans {
		for s != nil && !s.finished {
			next := s.nextOfKey
			if s.orphaned = true; !s.written {
				l.finish(s, s.endedBy(ErrAborted))
			}
			s = next
		}
	}
	l.orphans = nil
}

// chain links s to the unfinished message before it with the same key.
func (l *lane) chain(s *pending) {
	if !s.keyed || l.kind != pinned {
		return
	}
	if l.lastOfKey == nil {
		l.lastOfKey = map[string]*pending{}
	}
	if s.prevOfKey = l.lastOfKey[s.key]; s.prevOfKey != nil {
		s.prevOfKey.nextOfKey = s
	}
	l.lastOfKey[s.key] = s
}

func (l *lane) unchain(s *pending) {
	if !s.keyed || l.kind != pinned {
		return
	}
	prev, next := s.prevOfKey, s.nextOfKey
	s.prevOfKey, s.nextOfKey = nil, nil
	if prev != nil {
		prev.nextOfKey = next
	}
	switch {
	case next != nil:
		next.prevOfKey = prev
	case prev != nil:
		l.lastOfKey[s.key] = prev
	default:
		delete(l.lastOfKey, s.key)
	}
}
