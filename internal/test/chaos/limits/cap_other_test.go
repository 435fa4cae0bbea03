//go:build !linux || race

package limits

// capMemory leaves it to the count of allocations. The race detector maps several times what a program uses.
func capMemory() error { return nil }
