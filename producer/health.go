package producer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const (
	// A broker that fails, or takes slowAnswer or longer, is barred for barFactor times as long as it took, and for
	// at least a pause that doubles from minBar with each failure in a row.
	slowAnswer = 550 * time.Millisecond
	barFactor  = 4
	minBar     = 500 * time.Millisecond
	maxBar     = 20 * time.Second
)

// health is what the producer has learnt about brokers from its own sends.
type health struct {
	barCount atomic.Int32 // len(bars), read without the lock

	mu   sync.Mutex
	bars map[string]bar

	traits sync.Map // broker name to traits
}

type bar struct {
	until    time.Time
	length   time.Duration
	failures int
}

// traits are what a broker says of itself in the answer to a send.
type traits struct {
	region   string
	traceOff bool
}

// barred returns the brokers that free messages should avoid now.
func (h *health) barred() map[string]bool {
	if h.barCount.Load() == 0 {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	now, set := time.Now(), map[string]bool{}
	for broker, b := range h.bars {
		set[broker] = now.Before(b.until)
		if now.Sub(b.until) > 10*maxBar { // nothing has been sent its way since
			delete(h.bars, broker)
		}
	}
	h.barCount.Store(int32(len(h.bars)))
	return set
}

// picked renews a bar that has run out, so that only this request finds out whether the broker has recovered.
func (h *health) picked(broker string) {
	if h.barCount.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if b, ok := h.bars[broker]; ok {
		b.until = time.Now().Add(b.length)
		h.bars[broker] = b
	}
}

// observe takes note of an attempt.
func (h *health) observe(broker string, took time.Duration, failed bool) {
	healthy := !failed && took < slowAnswer
	if healthy && h.barCount.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if healthy {
		delete(h.bars, broker)
	} else {
		if h.bars == nil {
			h.bars = map[string]bar{}
		}
		b := h.bars[broker]
		b.failures++
		b.length = min(max(barFactor*took, backoff.Delay(b.failures, minBar, maxBar/4)), maxBar)
		b.until = time.Now().Add(b.length)
		h.bars[broker] = b
	}
	h.barCount.Store(int32(len(h.bars)))
}

func (h *health) traitsOf(broker string) traits {
	if t, ok := h.traits.Load(broker); ok {
		return t.(traits)
	}
	return traits{region: "DefaultRegion"}
}

func (h *health) learn(broker string, resp *protocol.SendResponse) {
	if t := (traits{resp.Region, resp.TraceOn == "false"}); t.region != "" && t != h.traitsOf(broker) {
		h.traits.Store(broker, t)
	}
}
