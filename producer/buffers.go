package producer

import (
	"math/bits"
	"sync"
)

// Buffers are pooled by powers of two, up to the size of a coalesced request.
const maxPooledBits = 18

var buffers [maxPooledBits + 1]sync.Pool

// getBuffer returns an empty buffer with room for size bytes.
func getBuffer(size int) *[]byte {
	if class := bits.Len(uint(size - 1)); class <= maxPooledBits {
		if buf, ok := buffers[class].Get().(*[]byte); ok {
			return buf
		}
		size = 1 << class
	}
	buf := make([]byte, 0, size)
	return &buf
}

func putBuffer(buf *[]byte) {
	if buf == nil {
		return
	}
	if class := bits.Len(uint(cap(*buf) - 1)); class <= maxPooledBits {
		buffers[class].Put(buf)
	}
}
