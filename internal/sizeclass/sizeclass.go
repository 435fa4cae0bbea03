// Package sizeclass sorts buffers into pools by size. There are four sizes to each doubling, so that at most a fifth of
// a buffer is wasted.
package sizeclass

import "math/bits"

const minBits = 6

// The number of classes up to a size.
const (
	UpTo256KiB = 4*(18-minBits) + 4
	UpTo1MiB   = 4*(20-minBits) + 4
	UpTo16MiB  = 4*(24-minBits) + 4
)

// Of returns the class of a buffer for size bytes, and the size of that class's buffers.
func Of(size int) (class, rounded int) {
	last := max(size, 1<<minBits) - 1
	shift := bits.Len(uint(last)) - 3
	quarters := last >> shift // 4 to 7
	return 4*(shift+3-minBits) + quarters - 4, (quarters + 1) << shift
}
