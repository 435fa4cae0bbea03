package remoting_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestManyCallersGetTheirOwnResponses(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, _ := m.pair(t, echo)
		var callers sync.WaitGroup
		for caller := range 32 {
			callers.Go(func() {
				buf := make([]byte, 100+caller*caller*40)
				for i := range 10 {
					id := strconv.Itoa(caller*100 + i)
					copy(buf, id)
					req := remoting.Command{Code: 17, Fields: remoting.Fields{{Key: "id", Value: id}}, Body: buf, Encoding: remoting.Encoding(i % 2)}
					before := req
					resp, err := c.Call(t.Context(), &req)
					if !assert.NoError(t, err) {
						return
					}
					assert.Equal(t, before, req)
					assert.Equal(t, id, resp.Fields.Get("id"))
					assert.Equal(t, req.Encoding, resp.Encoding)
					assert.True(t, bytes.Equal(buf, resp.Body))
				}
			})
		}
		callers.Wait()
		assert.Zero(t, c.Load().Pending)
	})
}

func TestLargeBodiesArriveIntact(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, _ := m.pair(t, echo)
		body := bytes.Repeat([]byte("a period of 29 bytes, a prime"), 150_000) // over the room for queued requests
		resp, err := c.Call(t.Context(), &remoting.Command{Body: body})
		require.NoError(t, err)
		assert.True(t, bytes.Equal(body, resp.Body))
	})
}

func TestResponsesMatchInAnyOrderAndStraysAreDropped(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		c.SetOpaque(math.MaxInt32 - 1)
		first := start(t.Context(), c, &remoting.Command{Code: 1})
		req1 := p.read()
		c.SetOpaque(math.MaxInt32 - 1) // as if the numbers had gone all the way round
		second := start(t.Context(), c, &remoting.Command{Code: 2})
		req2 := p.read()
		assert.EqualValues(t, math.MinInt32, req2.Opaque)

		for _, req := range []*remoting.Command{{Opaque: 5}, req2, req2, req1} {
			p.answer(req)
		}
		assert.EqualValues(t, 1, await(t, first).resp.Code)
		assert.EqualValues(t, 2, await(t, second).resp.Code)
		assert.NoError(t, c.Err())
	})
}

func TestOnewayReturnsOnceWritten(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		done := make(chan error, 1)
		go func() {
			defer c.Close()
			done <- c.Oneway(t.Context(), &remoting.Command{Body: make([]byte, clogging)})
		}()
		waitFor(t, c.Blocked)
		assert.Empty(t, done)
		req := p.read()
		assert.True(t, req.Oneway)
		assert.Len(t, req.Body, clogging)
		assert.NoError(t, await(t, done))
	})
}

func TestContextEndsACallDuringABlockedWrite(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		body := make([]byte, clogging)
		done := start(ctx, c, &remoting.Command{Body: body})
		waitFor(t, c.Blocked)
		cancel()
		err := await(t, done).err
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, remoting.ErrNotSent)

		body[clogging-1] = 1
		late := p.read()
		assert.Zero(t, late.Body[clogging-1], "the frame is completed, and not from the caller's buffer")
		p.answer(late)
		next := start(t.Context(), c, &remoting.Command{Code: 2})
		p.answer(p.read())
		assert.EqualValues(t, 2, await(t, next).resp.Code)
	})
}

func TestQueuedRequestsKeepTheirOrderAndCanBeWithdrawn(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		clog(t.Context(), t, c)
		ctx, cancel := context.WithCancel(t.Context())
		var withdrawn []<-chan outcome
		for code := int32(2); code < 6; code++ {
			queue(t.Context(), t, c, &remoting.Command{Code: code})
			withdrawn = append(withdrawn, queue(ctx, t, c, &remoting.Command{Code: -1}))
		}
		cancel()
		for _, done := range withdrawn {
			err := await(t, done).err
			assert.ErrorIs(t, err, context.Canceled)
			assert.ErrorIs(t, err, remoting.ErrNotSent)
		}
		assert.ErrorIs(t, c.Oneway(ctx, &remoting.Command{Code: -1}), remoting.ErrNotSent)
		queue(t.Context(), t, c, &remoting.Command{Code: 6})
		for code := int32(1); code <= 6; code++ {
			assert.Equal(t, code, p.read().Code)
		}
	})
}

func TestCallersWaitForRoom(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, _ := m.withPeer(t, remoting.Options{})
		calls := []<-chan outcome{clog(t.Context(), t, c)}
		big := &remoting.Command{Body: make([]byte, clogging)}
		for range testrun.Size(4, 20) {
			calls = append(calls, start(t.Context(), c, big))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := c.Call(ctx, big)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, remoting.ErrNotSent)
		waitFor(t, func() bool { return c.Load().Callers == len(calls) })
		assert.Equal(t, 1, c.Load().Frames)

		c.Close()
		for _, done := range calls {
			err := await(t, done).err
			assert.ErrorIs(t, err, net.ErrClosed)
			assert.ErrorIs(t, err, remoting.ErrNotSent)
		}
	})
}

func TestLostConnectionTellsSentFromUnsent(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		sent := start(t.Context(), c, &remoting.Command{})
		p.read()
		waitFor(t, func() bool { return c.Load().Frames == 0 })
		partial := clog(t.Context(), t, c)
		queued := queue(t.Context(), t, c, &remoting.Command{})
		require.NoError(t, p.Conn.(interface{ CloseWrite() error }).CloseWrite())

		err := await(t, sent).err
		assert.ErrorIs(t, err, io.EOF)
		assert.NotErrorIs(t, err, remoting.ErrNotSent)
		await(t, c.Done())
		for _, err := range []error{await(t, partial).err, await(t, queued).err, c.Oneway(t.Context(), &remoting.Command{})} {
			assert.ErrorIs(t, err, c.Err())
			assert.ErrorIs(t, err, remoting.ErrNotSent)
		}
		assert.Zero(t, c.Load())
	})
}

// Callers give up, and the connection closes, at random moments of the writing.
func TestNotSentMeansThatThePeerNeverGetsIt(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		var arrived, unsent sync.Map
		c, server := m.pair(t, func(c *remoting.Conn, req *remoting.Command) {
			_, again := arrived.Swap(req.Code, true)
			assert.False(t, again)
			_ = c.Reply(req, &remoting.Command{})
		})
		body := make([]byte, 100<<10)
		var callers sync.WaitGroup
		for caller := range int32(16) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				for i := range int32(30) {
					if caller == 0 && i == 25 {
						c.Close()
					}
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(3000))*time.Microsecond)
					req := &remoting.Command{Code: caller*100 + i, Body: body[:random.IntN(len(body))]}
					if _, err := c.Call(ctx, req); errors.Is(err, remoting.ErrNotSent) {
						unsent.Store(req.Code, true)
					}
					cancel()
				}
			})
		}
		callers.Wait()
		await(t, server.Done())
		_, afterClose := unsent.Load(int32(25))
		assert.True(t, afterClose, "a call on the closed connection is not sent")
		for code := range unsent.Range {
			_, got := arrived.Load(code)
			assert.False(t, got, "request %d", code)
		}
		waitFor(t, func() bool { return c.Load() == remoting.Load{} })
	})
}

func TestOversizedRequestFailsAlone(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		const limit, overhead = 1000, 29
		c, p := m.withPeer(t, remoting.Options{MaxFrameBytes: limit})
		for _, size := range []int{limit - overhead + 1, 10 * limit} {
			big := &remoting.Command{Body: make([]byte, size)}
			_, err := c.Call(t.Context(), big)
			assert.ErrorIs(t, err, remoting.ErrFrameTooLarge)
			assert.ErrorIs(t, err, remoting.ErrNotSent)
			assert.ErrorIs(t, c.Reply(&remoting.Command{}, big), remoting.ErrFrameTooLarge)
		}
		done := start(t.Context(), c, &remoting.Command{Body: make([]byte, limit-overhead)})
		req := p.read()
		req.Response = true
		p.send(req)
		assert.NoError(t, await(t, done).err, "the limit itself passes in both directions")
	})
}

func TestBadFrameEndsTheConnection(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		for stream, want := range map[string]string{
			"\x00\xff\xff\xfd":                  remoting.ErrFrameTooLarge.Error(),
			"HTTP/1.1 400":                      remoting.ErrFrameTooLarge.Error(),
			"\x00\x00\x00\x00":                  "malformed",
			"\x00\x00\x00\x05\x00\x00\x00\x01{": "malformed",
		} {
			c, p := m.withPeer(t, remoting.Options{})
			done := start(t.Context(), c, &remoting.Command{})
			p.read()
			p.write([]byte(stream))
			err := await(t, done).err
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, remoting.ErrNotSent)
			assert.ErrorIs(t, err, c.Err())
			_, err = p.Read(make([]byte, 1))
			assert.ErrorIs(t, err, io.EOF)
		}
	})
}

func TestLastReadMovesWithPartOfAFrame(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{})
		opened := c.LastRead()
		assert.WithinDuration(t, time.Now(), opened, patience)
		require.NoError(t, c.Oneway(t.Context(), &remoting.Command{}))
		assert.Equal(t, opened, c.LastRead())
		p.write([]byte{0})
		waitFor(t, func() bool { return c.LastRead().After(opened) })
	})
}
