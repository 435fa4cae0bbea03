package consumer

const (
	maxHeadroom = 32 << 20
	// briskBytes is how much must pass through the budget between two looks of the housekeeper to earn headroom.
	briskBytes = 4 << 20
)

// Headroom is the half of the budget that a fast consumer leaves unused, held as a block that nothing reads or writes.
//
// Messages are the user's to keep, so their memory cannot be pooled. Go collects garbage each time the heap doubles,
// which in a small program is every few thousand messages, and takes half of the consumer's CPU. The block counts as
// live heap and costs nothing to scan, so it spaces the collections out. engine.mu guards it.
type headroom struct {
	block   []byte
	passed  int  // bytes refunded since the last look
	crowded bool // messages have needed its half since the last look
}

func (h *headroom) pass(bytes, limit int) {
	if h.passed += bytes; h.block == nil && !h.crowded && h.passed >= briskBytes {
		h.block = make([]byte, min(limit/2, maxHeadroom))
	}
}

// yield gives way to messages.
func (h *headroom) yield(used, limit int) {
	if used > limit/2 {
		h.block, h.crowded = nil, true
	}
}

// age lets go of the block once the consumer has slowed down.
func (h *headroom) age(used, limit int) {
	if h.passed < briskBytes {
		h.block = nil
	}
	h.passed, h.crowded = 0, false
	h.yield(used, limit)
}
