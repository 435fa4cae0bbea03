package producer

import (
	"sync"

	"github.com/rocketmq/rocketmq/internal/sizeclass"
)

// spareBuffers has a pool for each size class, up to maxCoalescedBytes. Larger buffers are not reused.
var spareBuffers [sizeclass.UpTo256KiB]sync.Pool

// getBuffer returns an empty buffer with a capacity of at least size.
func getBuffer(size int) *[]byte {
	if pool, capacity := sizeclass.Of(size); pool < len(spareBuffers) {
		buf, found := spareBuffers[pool].Get().(*[]byte)
		if found {
			return buf
		}
		size = capacity
	}
	buf := make([]byte, 0, size)
	return &buf
}

// putBuffer keeps a buffer from getBuffer for reuse. Nothing may use its bytes afterwards. buf may be nil.
func putBuffer(buf *[]byte) {
	if buf == nil {
		return
	}
	if pool, _ := sizeclass.Of(cap(*buf)); pool < len(spareBuffers) {
		spareBuffers[pool].Put(buf)
	}
}
