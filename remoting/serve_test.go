package remoting_test

import (
	"io"
	"net"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/remoting"
)

func numbered(n int) []*remoting.Command {
	reqs := make([]*remoting.Command, n)
	for i := range reqs {
		reqs[i] = &remoting.Command{Opaque: int32(i)}
	}
	return reqs
}

func TestWithoutAHandlerRequestsAreNotSupported(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		_, p := m.withPeer(t, remoting.Options{})
		p.send(&remoting.Command{Code: 40, Opaque: 1, Oneway: true}, &remoting.Command{Code: 307, Opaque: 2, Encoding: remoting.JSON})
		assert.Equal(t, &remoting.Command{
			Code: 3, Remark: "request type 307 not supported", Opaque: 2, Response: true, Encoding: remoting.JSON, Language: "GO", Version: 479,
		}, p.read())
	})
}

func TestRequestsAreServedInOrderAndMayBeAnsweredLater(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		reqs := make(chan *remoting.Command, 100)
		c, p := m.withPeer(t, remoting.Options{Handler: func(_ *remoting.Conn, req *remoting.Command) { reqs <- req }})
		p.send(numbered(cap(reqs))...)
		for i := range cap(reqs) {
			require.NoError(t, c.Reply(await(t, reqs), &remoting.Command{Code: 19}))
			require.EqualValues(t, i, p.read().Opaque)
		}
		c.Close()
		assert.ErrorIs(t, c.Reply(&remoting.Command{}, &remoting.Command{}), net.ErrClosed)
	})
}

func TestHandlerMayClose(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		var served atomic.Int32
		c, p := m.withPeer(t, remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) {
			served.Add(1)
			echo(c, req)
			c.Close()
		}})
		p.send(numbered(3)...)
		await(t, c.Done())
		if m != overTLS && runtime.GOOS != "windows" { // these have no write that is sure not to wait
			assert.True(t, p.read().Response)
		}
		_, _ = io.Copy(io.Discard, p)
		assert.EqualValues(t, 1, served.Load())
		assert.NoError(t, c.Close())
		assert.ErrorIs(t, c.Err(), net.ErrClosed)
	})
}

func TestPanicInHandlerFailsThatRequestOnly(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		_, p := m.withPeer(t, remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) {
			if req.Opaque == 0 {
				panic("on purpose")
			}
			echo(c, req)
		}})
		p.send(numbered(2)...)
		assert.EqualValues(t, 1, p.read().Code)
		assert.EqualValues(t, 0, p.read().Code)
	})
}

func TestSlowReaderGetsEveryReplyFromBoundedMemory(t *testing.T) {
	const requests, size = 200, 32 << 10
	for name, late := range map[string]bool{"from the handler": false, "when writable": true} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, m medium) {
				resp := &remoting.Command{Body: make([]byte, size)}
				c, p := m.withPeer(t, remoting.Options{Handler: func(c *remoting.Conn, req *remoting.Command) {
					reply := func() { assert.NoError(t, c.Reply(req, resp)) }
					if late {
						c.WhenWritable(reply)
					} else {
						reply()
					}
				}})
				c.SetReplyLimits(4*size, 1<<20, 6*size)
				done := start(t.Context(), c, &remoting.Command{})
				call := p.read()
				p.send(numbered(requests)...)
				p.answer(call)
				require.NoError(t, await(t, done).err, "a response passes the requests that are held")
				assert.Positive(t, c.Load().Held)
				for i := range requests {
					require.EqualValues(t, i, p.read().Opaque)
				}
			})
		})
	}
}

func TestPeerThatOnlyWritesIsCutOff(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, p := m.withPeer(t, remoting.Options{Handler: echo})
		c.SetReplyLimits(64<<10, 256<<10, 1<<30)
		frame, err := (&remoting.Command{Body: make([]byte, 32<<10)}).AppendBinary(nil)
		for i := 0; i < 1000 && err == nil; i++ {
			_, err = p.Write(frame)
		}
		await(t, c.Done())
		assert.ErrorContains(t, c.Err(), "while not reading the replies")
		waitFor(t, func() bool { return c.Load() == remoting.Load{} })
	})
}

func TestUnreadLateRepliesEndTheConnection(t *testing.T) {
	onEach(t, func(t *testing.T, m medium) {
		c, _ := m.withPeer(t, remoting.Options{})
		c.SetReplyLimits(64<<10, 1<<20, 256<<10)
		resp := &remoting.Command{Body: make([]byte, 32<<10)}
		var err error
		for i := 0; i < 1000 && err == nil; i++ {
			err = c.Reply(&remoting.Command{}, resp)
		}
		assert.ErrorContains(t, err, "replies unread")
		assert.Equal(t, err, c.Err())
	})
}
