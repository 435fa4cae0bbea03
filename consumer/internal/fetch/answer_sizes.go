package fetch

import (
	"errors"
	"sync"

	"github.com/rocketmq/rocketmq/internal/cluster"
)

// fullAnswer is the size at which a broker adds no more messages to an answer. One message may be larger.
const fullAnswer = 256 << 10

// answerSizes is what a queue's last answers took on the wire. Its zero value knows nothing. It is safe for concurrent use.
type answerSizes struct {
	mu        sync.Mutex // guards the fields below
	last      int        // the bytes of the last answer that had messages
	perOffset int        // the same, for each offset that the answer passed
	failure   error      // of the last pull, or nil
}

// noteAnswer takes an answer with a body of that size, which passed that many offsets.
func (a *answerSizes) noteAnswer(bytes int, offsets int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failure = nil
	if bytes > 0 {
		a.last = bytes
		a.perOffset = max(int(int64(bytes)/max(offsets, 1)), 1)
	}
}

func (a *answerSizes) noteFailure(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failure = err
}

// lastFailedWith reports whether the last pull failed with an error that matches target.
func (a *answerSizes) lastFailedWith(target error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return errors.Is(a.failure, target)
}

// countWithin lowers the count of a pull, so that its answer is likely to fit in maxBytes. It returns at least 1.
func (a *answerSizes) countWithin(maxBytes, count int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.perOffset == 0 {
		return count
	}
	return max(min(count, maxBytes/a.perOffset), 1)
}

// expected returns the cluster.Pull.ExpectedBytes of a pull for count messages.
func (a *answerSizes) expected(count int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.last == 0 {
		return cluster.UnknownSize
	}
	return max(a.last, min(a.perOffset*count, fullAnswer))
}
