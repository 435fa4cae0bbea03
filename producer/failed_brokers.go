package producer

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// A brokerFailure is the last attempt on a broker, which has failed.
type brokerFailure struct {
	at     time.Time
	err    error
	silent bool // the broker gave no answer, and that has lasted for failingAfter
}

// failedBrokers holds the brokers whose last attempt has failed. Unlike the avoidList, it ignores slow ones.
type failedBrokers struct {
	memory time.Duration // how long a failure counts, if no other attempt follows it

	mu sync.Mutex // lets only one goroutine at a time replace byName
	// byName is nil while no broker has failed. Every send reads it, so a writer replaces it with a changed copy.
	byName atomic.Pointer[map[string]brokerFailure]
}

func (f *failedBrokers) isEmpty() bool { return f.byName.Load() == nil }

func (f *failedBrokers) all() map[string]brokerFailure {
	if byName := f.byName.Load(); byName != nil {
		return *byName
	}
	return nil
}

// find returns the failure of a broker, if it has a recent one.
func (f *failedBrokers) find(broker string, now time.Time) (failure brokerFailure, found bool) {
	failure, found = f.all()[broker]
	return failure, found && now.Sub(failure.at) <= f.memory
}

// add records a failure, and reports whether the broker has become silent by it. A silent broker stays so until it
// answers.
func (f *failedBrokers) add(broker string, failure brokerFailure) (becameSilent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	previous, found := f.find(broker, failure.at)
	wasSilent := found && previous.silent
	failure.silent = failure.silent || wasSilent && !isAnswer(failure.err)

	byName := map[string]brokerFailure{}
	maps.Copy(byName, f.all())
	byName[broker] = failure
	f.byName.Store(&byName)
	return failure.silent && !wasSilent
}

// remove records that an attempt on a broker has succeeded. It also drops the failures that no longer count.
func (f *failedBrokers) remove(broker string) {
	isOver := func(name string, failure brokerFailure) bool {
		return name == broker || time.Since(failure.at) > f.memory
	}
	for name, failure := range f.all() {
		if isOver(name, failure) {
			f.removeWhere(isOver)
			return
		}
	}
}

func (f *failedBrokers) removeWhere(isOver func(broker string, failure brokerFailure) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	byName := maps.Clone(f.all())
	maps.DeleteFunc(byName, isOver)
	if len(byName) == 0 {
		f.byName.Store(nil)
	} else {
		f.byName.Store(&byName)
	}
}
