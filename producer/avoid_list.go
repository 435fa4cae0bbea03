package producer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/backoff"
)

const (
	// slowAnswer is the time from which an attempt counts as slow.
	slowAnswer = 550 * time.Millisecond
	// After a failed or slow attempt, a broker is avoided for avoidFactor times as long as the attempt took, up to
	// maxAvoidTime. The shortest time is minAvoidTime, and that doubles with each such attempt in a row.
	avoidFactor  = 4
	minAvoidTime = 500 * time.Millisecond
	maxAvoidTime = 20 * time.Second
	// forgetAfter is how long an entry stays on the list after its time is over, if nothing is sent to its broker.
	forgetAfter = 10 * maxAvoidTime
)

// An avoidList holds the brokers whose last attempt failed or was slow. Unpinned messages avoid each of them for a time.
// The Java client calls this latency fault tolerance.
type avoidList struct {
	size atomic.Int32 // len(entries); the list is usually empty, and then no method takes the mutex

	mu      sync.Mutex            // guards entries
	entries map[string]avoidEntry // by broker name
}

type avoidEntry struct {
	until    time.Time
	duration time.Duration
	failures int // failed or slow attempts in a row
}

// current returns a map that is true for the name of each broker to avoid now. The map may be nil.
func (l *avoidList) current() map[string]bool {
	if l.size.Load() == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	avoided := map[string]bool{}
	for broker, entry := range l.entries {
		avoided[broker] = now.Before(entry.until)
		if now.Sub(entry.until) > forgetAfter {
			delete(l.entries, broker)
		}
	}
	l.size.Store(int32(len(l.entries)))
	return avoided
}

// recordPick says that a request will go to broker. If the broker is on the list, its time starts again. So only this
// one request finds out whether the broker has recovered.
func (l *avoidList) recordPick(broker string) {
	if l.size.Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry, ok := l.entries[broker]; ok {
		entry.until = time.Now().Add(entry.duration)
		l.entries[broker] = entry
	}
}

// recordAttempt puts a broker on the list after a failed or slow attempt, and takes it off after any other.
func (l *avoidList) recordAttempt(broker string, took time.Duration, failed bool) {
	if failed || took >= slowAnswer {
		l.add(broker, took)
	} else {
		l.remove(broker)
	}
}

func (l *avoidList) add(broker string, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries == nil {
		l.entries = map[string]avoidEntry{}
	}
	entry := l.entries[broker]
	entry.failures++
	shortest := backoff.Delay(entry.failures, minAvoidTime, maxAvoidTime/4)
	entry.duration = min(max(avoidFactor*took, shortest), maxAvoidTime)
	entry.until = time.Now().Add(entry.duration)
	l.entries[broker] = entry
	l.size.Store(int32(len(l.entries)))
}

func (l *avoidList) remove(broker string) {
	if l.size.Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.entries, broker)
	l.size.Store(int32(len(l.entries)))
}
