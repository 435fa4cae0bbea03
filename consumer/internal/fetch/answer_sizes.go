package fetch

import (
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
	failed    bool       // the last pull failed
	tooLarge  bool       // it did so because its answer was over MaxFrameBytes
}

// noteAnswer takes an answer with a body of that size, which passed that many offsets.
func (a *answerSizes) noteAnswer(bytes int, offsets int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failed = false
	a.tooLarge = false
	if bytes > 0 {
		a.last = bytes
		a.perOffset = max(int(int64(bytes)/max(offsets, 1)), 1)
	}
}

func (a *answerSizes) noteFailure(tooLarge bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failed = true
	a.tooLarge = tooLarge
}

func (a *answerSizes) wasTooLarge() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tooLarge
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

// expected returns the cluster.Pull.ExpectedBytes of a pull for count messages. After a failure it is zero, so that a
// queue that keeps failing takes no room from the others.
func (a *answerSizes) expected(count int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.failed:
		return 0
	case a.last == 0:
		return cluster.UnknownSize
	default:
		return max(a.last, min(a.perOffset*count, fullAnswer))
	}
}
