package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLargeBodiesThatAreNotCompressedYetLeaveRoomForSmallMessages(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const limit = 1 << 20
		b, body, compressed := newBudget(limit), make([]byte, limit/8), make(chan struct{})
		for range 50 {
			go func() {
				m := &pending{deadline: time.Now().Add(time.Hour)}
				m.Body = body
				assert.NoError(t, b.beginCompressing(t.Context(), m, nil))
				defer b.endCompressing(b.turnOf(m))
				assert.NoError(t, b.reserve(t.Context(), m, b.costOf(m.size()), func() {}))
				<-compressed
				b.shrink(m, 0)
			}()
		}
		synctest.Wait()
		assert.True(t, b.tryReserve(new(pending), 1024))
		close(compressed)
		synctest.Wait()
		require.EqualValues(t, 1024, b.used.Load())
	})
}
