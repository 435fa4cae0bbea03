package conformance

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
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

// A peer is one connection to a server.
type peer struct {
	s      *session
	conn   *remoting.Conn
	codes  map[int32]bool
	signer rocketmq.Credentials   // zero: unsigned
	inbox  chan *remoting.Command // the server's requests
}

func (s *session) dial(addr string, codes map[int32]bool) *peer {
	p := &peer{s: s, codes: codes, inbox: make(chan *remoting.Command, 1024)}
	var err error
	p.conn, err = remoting.Dial(s.ctx, addr, remoting.Options{Handler: func(_ *remoting.Conn, req *remoting.Command) {
		select {
		case p.inbox <- req:
		default:
		}
	}})
	s.NoError(err)
	s.t.Cleanup(func() { p.conn.Close() })
	return p
}

func (p *peer) try(ctx context.Context, req *remoting.Command) (reply, error) {
	p.s.coverage.mu.Lock()
	p.codes[req.Code] = true
	p.s.coverage.mu.Unlock()
	if p.signer.AccessKey != "" {
		req = protocol.Signed(req, p.signer)
	}
	resp, err := p.conn.Call(ctx, req)
	return reply{resp, p.s}, err
}

func (p *peer) do(req *remoting.Command) reply {
	p.s.t.Helper()
	resp, err := p.try(p.s.ctx, req)
	p.s.NoError(err)
	return resp
}

func (p *peer) call(code int32, header fields) reply {
	p.s.t.Helper()
	return p.do(header.request(code, ""))
}

func (p *peer) post(code int32, body string) reply {
	p.s.t.Helper()
	return p.do(fields{}.request(code, body))
}

// begin starts a call, and returns the function that waits for its answer.
func (p *peer) begin(req *remoting.Command) func() reply {
	var resp reply
	done := make(chan error, 1)
	go func() {
		var err error
		resp, err = p.try(p.s.ctx, req)
		done <- err
	}()
	return func() reply {
		p.s.t.Helper()
		p.s.NoError(<-done)
		return resp
	}
}

// unanswered checks that a request gets no answer within a second.
func (p *peer) unanswered(req *remoting.Command) {
	p.s.t.Helper()
	ctx, cancel := context.WithTimeout(p.s.ctx, time.Second)
	defer cancel()
	_, err := p.try(ctx, req)
	p.s.ErrorIs(err, context.DeadlineExceeded)
}

// next waits for the server's next request with a code.
func (p *peer) next(code int32) reply {
	p.s.t.Helper()
	for {
		select {
		case req := <-p.inbox:
			if req.Code == code {
				return reply{req, p.s}
			}
		case <-p.s.ctx.Done():
			p.s.t.Fatalf("the server sent no request %d", code)
		}
	}
}

func (p *peer) answer(req reply, code int32, body string) {
	p.s.NoError(p.conn.Reply(req.Command, &remoting.Command{Code: code, Body: []byte(body)}))
}

// until repeats a call until it has a code, for what a real server does a moment after it has answered.
func (p *peer) until(want, code int32, header fields) (resp reply) {
	p.s.t.Helper()
	testenv.Await(p.s.t, "code "+text(want)+" for request "+text(code), func() bool {
		resp = p.call(code, header)
		return resp.Code == want
	})
	return resp
}

// A reply is a command from a server, with assertions that chain.
type reply struct {
	*remoting.Command
	s *session
}

// is checks the code, and that the remark holds each part.
func (r reply) is(code int32, remark ...string) reply {
	r.s.t.Helper()
	r.s.Equal(code, r.Code, "remark: %s", r.Remark)
	for _, part := range remark {
		r.s.Contains(r.Remark, part)
	}
	return r
}

func (r reply) ok() reply {
	r.s.t.Helper()
	return r.is(0)
}

// has checks some fields. An empty value must be absent.
func (r reply) has(want fields) reply {
	r.s.t.Helper()
	for key, value := range want {
		r.s.Equal(value, r.Fields.Get(key), "field %s of %v", key, r.Fields)
	}
	return r
}

// hasOnly checks the names of all fields.
func (r reply) hasOnly(keys ...string) reply {
	r.s.t.Helper()
	var got []string
	for _, f := range r.Fields {
		got = append(got, f.Key)
	}
	r.s.Equal(slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(got)))
	return r
}

// holds checks that the body contains each part.
func (r reply) holds(parts ...string) reply {
	r.s.t.Helper()
	for _, part := range parts {
		r.s.Contains(string(r.Body), part)
	}
	return r
}

func (r reply) number(key string) int64 {
	r.s.t.Helper()
	n, err := strconv.ParseInt(r.Fields.Get(key), 10, 64)
	r.s.NoError(err)
	return n
}

// logOffset reads the end of a send's offset id.
func (r reply) logOffset() int64 {
	id := r.Fields.Get("msgId")
	n, err := strconv.ParseInt(id[len(id)-16:], 16, 64)
	r.s.NoError(err)
	return n
}

func text[N int | int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
