package producer

import (
	"sync"

	"github.com/rocketmq/rocketmq/internal/sizeclass"
)

// Buffers are pooled up to the size of a coalesced request.
var buffers [sizeclass.UpTo256KiB]sync.Pool

// getBuffer returns an empty buffer with room for size bytes.
func getBuffer(size int) *[]byte {
	if class, rounded := sizeclass.Of(size); class < len(buffers) {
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
	if class, _ := sizeclass.Of(cap(*buf)); class < len(buffers) {
		buffers[class].Put(buf)
	}
}
