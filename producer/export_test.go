package producer

// WaitingCount returns how many messages wait for a request. Stats cannot tell that: a message counts in BufferedBytes
// a moment before it has its place in the order.
func WaitingCount(p *Producer) int {
	count := 0
	for _, a := range p.accumulators.all() {
		a.mu.Lock()
		count += a.waiting.count
		a.mu.Unlock()
	}
	return count
}

// AccumulatorCount returns how many accumulators the producer has.
func AccumulatorCount(p *Producer) int { return len(p.accumulators.all()) }
