package producer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachPoolHasOneSizeThatWastesLittle(t *testing.T) {
	t.Parallel()
	sizes := map[int]int{}
	for size := 1 << minPooledBits; size <= 1<<maxPooledBits; size++ {
		class, rounded := sizeClass(size)
		if sizes[class] == 0 {
			sizes[class] = rounded
		}
		if class >= len(buffers) || rounded != sizes[class] || rounded < size || 4*rounded > 5*size {
			t.Fatalf("%d bytes get %d in pool %d, which holds %d", size, rounded, class, sizes[class])
		}
	}
	class, _ := sizeClass(1<<maxPooledBits + 1)
	require.Equal(t, class, len(buffers))
}
