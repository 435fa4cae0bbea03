package remoting_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/remoting"
)

var skipping = remoting.Options{MaxFrameBytes: 1000, SkipLargeResponses: true}

func TestALargeResponseFailsOnlyItsCall(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, skipping)
		for _, tc := range []struct{ bodyBytes, pieceBytes int }{{1000, 1}, {1000, 7}, {1000, 2000}, {1 << 20, 100 << 10}} {
			tooLarge := start(t.Context(), c, &remoting.Command{})
			stream, err := (&remoting.Command{Response: true, Opaque: p.read().Opaque, Body: make([]byte, tc.bodyBytes)}).AppendBinary(nil)
			require.NoError(t, err)
			next := start(t.Context(), c, &remoting.Command{})
			stream, err = (&remoting.Command{Response: true, Opaque: p.read().Opaque, Body: []byte("next")}).AppendBinary(stream)
			require.NoError(t, err)

			for piece := range slices.Chunk(stream, tc.pieceBytes) {
				p.write(piece)
			}
			refused := await(t, tooLarge)
			assert.ErrorIs(t, refused.err, remoting.ErrFrameTooLarge)
			assert.NotErrorIs(t, refused.err, remoting.ErrNotSent)
			assert.Nil(t, refused.resp)

			answered := await(t, next)
			require.NoError(t, answered.err)
			assert.Equal(t, "next", string(answered.resp.Body))
		}
	})
}

func TestOtherLargeFramesStillEndTheConnection(t *testing.T) {
	frame := func(cmd remoting.Command) string {
		stream, err := cmd.AppendBinary(nil)
		require.NoError(t, err)
		return string(stream)
	}
	onEach(t, func(t *testing.T, m medium) {
		for name, stream := range map[string]string{
			"a request":          frame(remoting.Command{Body: make([]byte, 1000)}),
			"a large header":     frame(remoting.Command{Response: true, Remark: strings.Repeat("x", 1000)})[:8],
			"far over the limit": "HTTP",
		} {
			c, p := m.withPeer(t, skipping)
			p.write([]byte(stream))
			await(t, c.Done())
			assert.ErrorIs(t, c.Err(), remoting.ErrFrameTooLarge, name)
		}
	})
}
