package testenv

import (
	"math"
	"runtime"
)

// LiveHeap returns the bytes that the process holds. Its test must not be parallel.
//
// A reading also counts pooled buffers, which outlast one collection, and what running goroutines allocate meanwhile.
// So this is the least of several.
func LiveHeap() int {
	least := math.MaxInt
	for range 6 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		least = min(least, int(stats.HeapAlloc))
	}
	return least
}
