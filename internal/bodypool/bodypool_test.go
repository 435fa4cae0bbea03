package bodypool

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGetReturnsAnEmptyBufferThatIsLargeEnough(t *testing.T) {
	for _, p := range []*Pool{nil, new(Pool)} {
		for _, size := range []int{1, 64, 65, 80, 81, 38_000, 40_960, 1 << 20, 1<<20 + 1} {
			p.Put(make([]byte, size-1)) // as a rule it has the class of size, and is too small for it
			buf := p.Get(size)
			assert.Empty(t, buf)
			assert.GreaterOrEqual(t, cap(buf), size)
			p.Put(buf[:size])
		}
	}
}
