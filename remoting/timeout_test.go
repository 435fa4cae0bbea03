package remoting_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/remoting"
)

const timeout = 6 * time.Second

// onPipe runs test in a bubble. The pipe has no buffer, so a write ends only when the peer has read it.
func onPipe(t *testing.T, test func(*testing.T, *remoting.Conn, peer)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c, err := remoting.NewConn(near, remoting.Options{})
		require.NoError(t, err)
		defer c.Close()
		test(t, c, peer{far, t})
	})
}

// startWithin makes a call with the timeout in the background, and returns once that call waits.
func startWithin(t *testing.T, c *remoting.Conn, req *remoting.Command) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		resp, err := c.CallWithin(t.Context(), req, timeout)
		done <- outcome{resp, err}
	}()
	synctest.Wait()
	return done
}

// requireTimeoutAfter waits for a call to time out. It reports whether the peer may have got the request.
func requireTimeoutAfter(t *testing.T, want time.Duration, done <-chan outcome) (maybeSent bool) {
	t.Helper()
	start := time.Now()
	err := await(t, done).err
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, want, time.Since(start))
	return !errors.Is(err, remoting.ErrNotSent)
}

// trickle sends the first part of a large answer to req, one byte each second, and returns the rest.
func (p peer) trickle(req *remoting.Command, seconds int) (rest []byte) {
	frame, err := (&remoting.Command{Response: true, Opaque: req.Opaque, Body: make([]byte, 1<<20)}).AppendBinary(nil)
	require.NoError(p.t, err)
	const head = 100
	p.write(frame[:head])
	for i := range seconds {
		time.Sleep(time.Second)
		p.write(frame[head+i:][:1])
	}
	return frame[head+seconds:]
}

func TestACallTimesOutOnASilentPeer(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		done := startWithin(t, c, &remoting.Command{})
		p.read()
		assert.True(t, requireTimeoutAfter(t, timeout, done))
	})
}

func TestCallsTimeOutTogetherOnAPeerThatDoesNotRead(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, _ peer) {
		large := &remoting.Command{Body: make([]byte, clogging)}
		begun := startWithin(t, c, large)
		waitsForRoom := startWithin(t, c, large)
		queued := startWithin(t, c, &remoting.Command{Oneway: true})

		assert.True(t, requireTimeoutAfter(t, timeout, begun))
		assert.False(t, requireTimeoutAfter(t, 0, waitsForRoom))
		assert.False(t, requireTimeoutAfter(t, 0, queued))
	})
}

func TestCallsWaitWhileTheRequestAheadMoves(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		large := &remoting.Command{Body: make([]byte, clogging)}
		calls := []<-chan outcome{startWithin(t, c, large), startWithin(t, c, large), startWithin(t, c, &remoting.Command{})}
		for range 8 {
			time.Sleep(timeout - time.Second)
			_, err := io.CopyN(io.Discard, p, clogging/16)
			require.NoError(t, err)
		}

		requireTimeoutAfter(t, timeout, calls[0])
		requireTimeoutAfter(t, 0, calls[1])
		requireTimeoutAfter(t, 0, calls[2])
	})
}

func TestASmallRequestPassesLargeOnesThatWaitForRoom(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		for code := range int32(4) {
			startWithin(t, c, &remoting.Command{Code: code, Body: make([]byte, 200<<10)})
		}
		startWithin(t, c, &remoting.Command{Code: 100})
		for _, code := range []int32{0, 1, 100, 2, 3} {
			assert.Equal(t, code, p.read().Code)
		}
	})
}

func TestCallsWaitWhileAnAnswerArrives(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		overtaken := startWithin(t, c, &remoting.Command{})
		first := p.read()
		slow := startWithin(t, c, &remoting.Command{})
		p.write(p.trickle(p.read(), 20))
		time.Sleep(time.Second)
		p.answer(first)

		assert.NoError(t, await(t, slow).err)
		assert.NoError(t, await(t, overtaken).err)
	})
}

func TestACallTimesOutWhenItsAnswerStopsHalfway(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		done := startWithin(t, c, &remoting.Command{})
		p.trickle(p.read(), 20)
		requireTimeoutAfter(t, timeout, done)
	})
}

// A tunnel may take all the requests at once, and then pass them on slowly.
func TestACallWaitsWhileEarlierLargeRequestsAreAnswered(t *testing.T) {
	onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
		var calls []<-chan outcome
		var requests []*remoting.Command
		for range 4 {
			calls = append(calls, startWithin(t, c, &remoting.Command{Body: make([]byte, 100<<10)}))
			requests = append(requests, p.read())
		}
		for i, req := range requests {
			time.Sleep(timeout - time.Second)
			p.answer(req)
			assert.NoError(t, await(t, calls[i]).err)
		}
	})
}

func TestOtherTrafficDoesNotKeepALostCallWaiting(t *testing.T) {
	for name, tc := range map[string]struct {
		bodyBytes int
		want      time.Duration
	}{
		"small answers": {10, timeout},
		"data":          {100 << 10, timeout + timeout/16},
	} {
		t.Run(name, func(t *testing.T) {
			onPipe(t, func(t *testing.T, c *remoting.Conn, p peer) {
				lost := startWithin(t, c, &remoting.Command{})
				p.read()
				traffic := make(chan struct{})
				go func() {
					defer close(traffic)
					for range 200 {
						time.Sleep(70 * time.Millisecond)
						done := start(t.Context(), c, &remoting.Command{})
						p.send(&remoting.Command{Response: true, Opaque: p.read().Opaque, Body: make([]byte, tc.bodyBytes)})
						assert.NoError(t, (<-done).err)
					}
				}()
				requireTimeoutAfter(t, tc.want, lost)
				<-traffic
			})
		})
	}
}
