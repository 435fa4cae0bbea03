package conformance

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/remoting"
)

// fields are a header's, or a message's properties.
type fields map[string]string

// with returns f overlaid. An empty value removes its key.
func (f fields) with(changes ...fields) fields {
	all := maps.Clone(f)
	for _, change := range changes {
		maps.Copy(all, change)
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	return all
}

func (f fields) request(code int32, body string) *remoting.Command {
	cmd := &remoting.Command{Code: code, Body: []byte(body)}
	for key, value := range f {
		cmd.Fields = append(cmd.Fields, remoting.Field{Key: key, Value: value})
	}
	return cmd
}

// A client is one connection to a server, over which a case sends requests that it has written by hand.
// The requests name the harness's topic and group.
type client struct {
	h        *harness.Harness
	conn     *remoting.Conn
	signer   rocketmq.Credentials   // zero: unsigned
	inbox    chan *remoting.Command // the server's requests
	born     int64                  // the born time of the messages that it sends
	coverage *Coverage
	codes    map[int32]bool // the table of coverage for this kind of server
}

// dial connects to a server, and notes each request's code in codes, which is one of coverage's tables.
func dial(h *harness.Harness, addr string, coverage *Coverage, codes map[int32]bool) *client {
	c := &client{h: h, inbox: make(chan *remoting.Command, 1024), born: time.Now().UnixMilli(), coverage: coverage, codes: codes}
	var err error
	c.conn, err = remoting.Dial(h.Ctx, addr, remoting.Options{Handler: func(_ *remoting.Conn, req *remoting.Command) {
		select {
		case c.inbox <- req:
		default:
		}
	}})
	require.NoError(h.T, err)
	h.T.Cleanup(func() { c.conn.Close() })
	return c
}

func (c *client) try(ctx context.Context, req *remoting.Command) (reply, error) {
	c.coverage.mu.Lock()
	c.codes[req.Code] = true
	c.coverage.mu.Unlock()
	if c.signer.AccessKey != "" {
		req = protocol.Signed(req, c.signer)
	}
	resp, err := c.conn.Call(ctx, req)
	return reply{resp, c}, err
}

func (c *client) do(req *remoting.Command) reply {
	c.h.T.Helper()
	resp, err := c.try(c.h.Ctx, req)
	require.NoError(c.h.T, err)
	return resp
}

func (c *client) call(code int32, header fields) reply {
	c.h.T.Helper()
	return c.do(header.request(code, ""))
}

func (c *client) post(code int32, body string) reply {
	c.h.T.Helper()
	return c.do(fields{}.request(code, body))
}

// begin starts a call, and returns the function that waits for its answer.
func (c *client) begin(req *remoting.Command) func() reply {
	var resp reply
	done := make(chan error, 1)
	go func() {
		var err error
		resp, err = c.try(c.h.Ctx, req)
		done <- err
	}()
	return func() reply {
		c.h.T.Helper()
		require.NoError(c.h.T, <-done)
		return resp
	}
}

// unanswered checks that a request gets no answer within a second.
func (c *client) unanswered(req *remoting.Command) {
	c.h.T.Helper()
	ctx, cancel := context.WithTimeout(c.h.Ctx, time.Second)
	defer cancel()
	_, err := c.try(ctx, req)
	require.ErrorIs(c.h.T, err, context.DeadlineExceeded)
}

// next waits for the server's next request with a code.
func (c *client) next(code int32) reply {
	c.h.T.Helper()
	for {
		select {
		case req := <-c.inbox:
			if req.Code == code {
				return reply{req, c}
			}
		case <-c.h.Ctx.Done():
			c.h.T.Fatalf("the server sent no request %d", code)
		}
	}
}

func (c *client) answer(req reply, code int32, body string) {
	require.NoError(c.h.T, c.conn.Reply(req.Command, &remoting.Command{Code: code, Body: []byte(body)}))
}

// until repeats a call until it has a code, for what a real server does a moment after it has answered.
func (c *client) until(want, code int32, header fields) (resp reply) {
	c.h.T.Helper()
	c.h.Await("code "+text(want)+" for request "+text(code), func() bool {
		resp = c.call(code, header)
		return resp.Code == want
	})
	return resp
}

// A reply is a command from a server, with assertions that chain.
type reply struct {
	*remoting.Command
	c *client
}

// is checks the code, and that the remark holds each part.
func (r reply) is(code int32, remark ...string) reply {
	r.c.h.T.Helper()
	require.Equal(r.c.h.T, code, r.Code, "remark: %s", r.Remark)
	for _, part := range remark {
		require.Contains(r.c.h.T, r.Remark, part)
	}
	return r
}

func (r reply) ok() reply {
	r.c.h.T.Helper()
	return r.is(0)
}

// has checks some fields. An empty value must be absent.
func (r reply) has(want fields) reply {
	r.c.h.T.Helper()
	for key, value := range want {
		require.Equal(r.c.h.T, value, r.Fields.Get(key), "field %s of %v", key, r.Fields)
	}
	return r
}

// hasOnly checks the names of all fields.
func (r reply) hasOnly(keys ...string) reply {
	r.c.h.T.Helper()
	var got []string
	for _, f := range r.Fields {
		got = append(got, f.Key)
	}
	require.Equal(r.c.h.T, slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(got)))
	return r
}

// holds checks that the body contains each part.
func (r reply) holds(parts ...string) reply {
	r.c.h.T.Helper()
	for _, part := range parts {
		require.Contains(r.c.h.T, string(r.Body), part)
	}
	return r
}

func (r reply) number(key string) int64 {
	r.c.h.T.Helper()
	n, err := strconv.ParseInt(r.Fields.Get(key), 10, 64)
	require.NoError(r.c.h.T, err)
	return n
}

// logOffset reads the end of a send's offset id.
func (r reply) logOffset() int64 {
	id := r.Fields.Get("msgId")
	n, err := strconv.ParseInt(id[len(id)-16:], 16, 64)
	require.NoError(r.c.h.T, err)
	return n
}

func text[N int | int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
