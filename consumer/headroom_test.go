package consumer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHeadroomTakesOnlyWhatAFastConsumerLeavesUnused(t *testing.T) {
	b := budget{limit: 8 << 20}
	flow := func(bytes int) {
		for range bytes >> 16 {
			require.True(t, b.take(1<<16, 0))
			b.refund(1 << 16)
		}
	}
	look := func() { b.headroom.age(b.used, b.limit) }

	flow(briskBytes / 2)
	look()
	flow(briskBytes / 2)
	assert.Zero(t, len(b.headroom.block), "a slow consumer")
	flow(briskBytes)
	look()
	assert.Equal(t, b.limit/2, len(b.headroom.block), "a fast one")
	look()
	assert.Zero(t, len(b.headroom.block), "an idle one")

	flow(briskBytes)
	require.True(t, b.take(5<<20, 0))
	assert.Zero(t, len(b.headroom.block), "messages come first")
	look()
	flow(briskBytes)
	assert.Zero(t, len(b.headroom.block), "for as long as they need the room")
}
