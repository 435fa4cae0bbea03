package sizeclass

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachClassHasOneSizeThatWastesLittle(t *testing.T) {
	var sizes [UpTo16MiB]int
	for size := 1 << minBits; size <= 16<<20; size += 1 + size>>18 { // every size up to 256 KiB
		class, rounded := Of(size)
		if sizes[class] == 0 {
			sizes[class] = rounded
		}
		if rounded != sizes[class] || rounded < size || 4*rounded > 5*size {
			t.Fatalf("%d bytes get %d in class %d, which holds %d", size, rounded, class, sizes[class])
		}
	}
	for size, count := range map[int]int{256 << 10: UpTo256KiB, 16 << 20: UpTo16MiB} {
		class, _ := Of(size + 1)
		assert.Equal(t, count, class)
	}
}
