package relay

import (
	"encoding/binary"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testenv"
)

func largeFrame(size int) []byte {
	frame := make([]byte, size)
	for i := range frame {
		frame[i] = byte(i % 251)
	}
	binary.BigEndian.PutUint32(frame, uint32(size-4))
	return frame
}

func (p peer) sendBytes(bytes []byte) {
	_, err := p.Write(bytes)
	require.NoError(p.t, err)
}

func (p peer) expectBytes(want []byte) {
	require.NoError(p.t, p.SetReadDeadline(time.Now().Add(testenv.Patience)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(p, got)
	require.NoError(p.t, err)
	require.Equal(p.t, want, got)
}

func TestConnectionsShareTheRateOfASlowLink(t *testing.T) {
	r := newRelayedServer(t)
	firstClient, firstServer := r.connect()
	secondClient, secondServer := r.connect()
	r.Impair(Fault{BytesPerSecond: 200_000})
	r.Impair(Fault{BytesPerSecond: 100_000_000})

	frame := largeFrame(40_000)
	began := time.Now()
	firstServer.sendBytes(frame)
	secondServer.sendBytes(frame)
	firstClient.expectBytes(frame)
	secondClient.expectBytes(frame)
	require.GreaterOrEqual(t, time.Since(began), 400*time.Millisecond-catchUp)
}

func TestAFrameCrossesASlowLinkBitByBitUntilItIsHealed(t *testing.T) {
	r := newRelayedServer(t)
	client, server := r.connect()
	heal := r.Impair(Fault{BytesPerSecond: 100})

	frame := largeFrame(40_000) // more than the test's patience allows at that rate
	client.sendBytes(frame)
	server.expectBytes(frame[:10])
	heal()
	server.expectBytes(frame[10:])
}

func TestASlowLinkHoldsUpItsSender(t *testing.T) {
	r := newRelayedServer(t)
	client, _ := r.connect()
	r.Impair(Fault{BytesPerSecond: 1000})

	frame := make([]byte, maxFrameBytes) // more than the sockets' buffers take
	binary.BigEndian.PutUint32(frame, maxFrameBytes-4)
	require.NoError(t, client.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
	_, err := client.Write(frame)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
