package producer

import (
	"math/bits"
	"sync"
)

// Buffers are pooled up to the size of a coalesced request. There are four sizes to each doubling, so that a waiting
// message wastes at most a fifth of its buffer.
const (
	minPooledBits = 6
	maxPooledBits = 18
)

var buffers [4*(maxPooledBits-minPooledBits) + 4]sync.Pool

// sizeClass returns the pool for a buffer of size bytes, and the size of that pool's buffers.
func sizeClass(size int) (class, rounded int) {
	last := max(size, 1<<minPooledBits) - 1
	shift := bits.Len(uint(last)) - 3
	quarters := last >> shift // 4 to 7
	return 4*(shift+3-minPooledBits) + quarters - 4, (quarters + 1) << shift
}

// getBuffer returns an empty buffer with room for size bytes.
func getBuffer(size int) *[]byte {
	if class, rounded := sizeClass(size); class < len(buffers) {
		if buf, ok := buffers[class].Get().(*[]byte); ok {
			return buf
		}
		size = rounded
	}
	buf := make([]byte, 0, size)
	return &buf
}

func putBuffer(buf *[]byte) {
	if buf == nil {
		return
	}
	if class, _ := sizeClass(cap(*buf)); class < len(buffers) {
		buffers[class].Put(buf)
	}
}
