package producer

// A finishedList collects the messages that an accumulator finishes while it holds its mutex, so that their results can
// be returned together. The accumulator's mutex guards it, and it is empty whenever that mutex is free.
type finishedList struct {
	msgs        []*pending
	succeeded   int64 // how many of msgs have no error
	refundBytes int64
}

func (l *finishedList) add(m *pending) {
	l.msgs = append(l.msgs, m)
	if m.err == nil {
		l.succeeded++
	}
}

// addRefund has returnAll give back what m has reserved in the budget. A second call for m does nothing.
func (l *finishedList) addRefund(m *pending) {
	l.refundBytes += m.reservedBytes
	m.reservedBytes = 0
}

// returnAll gives the messages to their callers, and empties the list. It updates the budget and the counters first, so
// that a caller who gets its result sees them up to date.
func (l *finishedList) returnAll(budget *budget, counters *counters, callbacks *callbackQueue) {
	if l.refundBytes > 0 {
		budget.refund(l.refundBytes)
		l.refundBytes = 0
	}
	if len(l.msgs) == 0 {
		return
	}
	counters.sent.Add(l.succeeded)
	l.succeeded = 0

	// Neighbours with the same waiter are returned together, which takes its mutex only once.
	rest := l.msgs
	for len(rest) > 0 {
		w := rest[0].waiter
		n := 1
		for n < len(rest) && rest[n].waiter == w {
			n++
		}
		if w != nil {
			w.done(n)
		} else {
			callbacks.add(rest[:n])
		}
		rest = rest[n:]
	}
	clear(l.msgs)
	l.msgs = l.msgs[:0]
}
