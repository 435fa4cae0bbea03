package parttest

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// A Tap stands in front of the brokers. It records every request, and lets a test hold or answer those of any code,
// where the mock's own faults cover only some. It passes on no request that a broker makes of a client.
type Tap struct {
	t          testing.TB
	ctx        context.Context // ends after the clients have closed
	goroutines sync.WaitGroup
	requests   harness.Log[Request]

	mu           sync.Mutex // guards interceptors
	interceptors map[int32]Interceptor
}

// A Request is one that a client has sent to a broker.
type Request struct {
	*remoting.Command
	// To is the broker's own address, as mockbroker.Server.Addr gives it.
	To string

	client, broker *remoting.Conn
	ctx            context.Context
}

// Forward has the broker run the request. It returns the answer, or nil if there is none.
func (r Request) Forward() *remoting.Command {
	resp, _ := r.broker.Call(r.ctx, r.Command)
	return resp
}

// An Interceptor answers a request, on a goroutine of its own. If it returns nil, the connection is closed.
type Interceptor func(Request) *remoting.Command

// Refuse returns the Interceptor that answers with this code.
func Refuse(code int32) Interceptor {
	return func(Request) *remoting.Command { return &remoting.Command{Code: code} }
}

// Answer returns the Interceptor that answers with this body.
func Answer[T any](body T) Interceptor {
	return func(Request) *remoting.Command { return &remoting.Command{Body: protocol.Marshal(body)} }
}

// HangUp is the Interceptor that leaves a request unanswered.
func HangUp(Request) *remoting.Command { return nil }

// Times returns the Interceptor that gives the first n requests to f, and forwards the rest.
func Times(n int, f Interceptor) Interceptor {
	turns := make(chan struct{}, n)
	return func(r Request) *remoting.Command {
		select {
		case turns <- struct{}{}:
			return f(r)
		default:
			return r.Forward()
		}
	}
}

// Intercept gives the requests with this code to f from now on. Request.Forward undoes that.
func (tap *Tap) Intercept(code int32, f Interceptor) {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.interceptors[code] = f
}

// Hold keeps the next request with this code from its broker until release is called, or the test ends.
// arrived waits for that request.
func (tap *Tap) Hold(code int32) (arrived, release func()) {
	gate := harness.NewGate(tap.t)
	held := make(chan struct{}, 1)
	tap.Intercept(code, Times(1, func(r Request) *remoting.Command {
		held <- struct{}{}
		gate.Wait()
		return r.Forward()
	}))
	arrived = func() {
		tap.t.Helper()
		testenv.Await(tap.t, "a request to hold", func() bool { return len(held) > 0 })
	}
	return arrived, gate.Open
}

// Requests returns those with this code so far, the harness's own included.
func (tap *Tap) Requests(code int32) []Request {
	return slices.DeleteFunc(slices.Clone(tap.requests.All()), func(r Request) bool { return r.Code != code })
}

// LastRequest returns the last of Requests. There must be one.
func (tap *Tap) LastRequest(code int32) Request {
	tap.t.Helper()
	requests := tap.Requests(code)
	require.NotEmpty(tap.t, requests, "requests with code %d", code)
	return requests[len(requests)-1]
}

// Client returns the connection on which the request came, on which a test can make a broker's requests.
func (r Request) Client() *remoting.Conn { return r.client }

func newTap(t testing.TB) *Tap {
	ctx, cancel := context.WithCancel(context.Background())
	tap := &Tap{t: t, ctx: ctx, interceptors: map[int32]Interceptor{}}
	t.Cleanup(func() {
		cancel()
		tap.goroutines.Wait()
	})
	return tap
}

// listen returns the address that stands for a broker's.
func (tap *Tap) listen(broker string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tap.t, err)
	context.AfterFunc(tap.ctx, func() { listener.Close() })
	tap.goroutines.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			tap.goroutines.Go(func() { tap.serve(socket, broker) })
		}
	})
	return listener.Addr().String()
}

// serve joins one client's connection to one of its own to the broker. When either ends, so does the other.
func (tap *Tap) serve(socket net.Conn, addr string) {
	broker, err := remoting.Dial(tap.ctx, addr, remoting.Options{})
	if err != nil {
		socket.Close()
		return
	}
	defer broker.Close()
	client, err := remoting.NewConn(socket, remoting.Options{Handler: func(client *remoting.Conn, req *remoting.Command) {
		r := Request{Command: req, To: addr, client: client, broker: broker, ctx: tap.ctx}
		f := tap.interceptorOf(req.Code)
		tap.requests.Add(r)
		go answer(r, f)
	}})
	if err != nil {
		return
	}
	defer client.Close()
	select {
	case <-client.Done():
	case <-broker.Done():
	case <-tap.ctx.Done():
	}
}

func (tap *Tap) interceptorOf(code int32) Interceptor {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	if f := tap.interceptors[code]; f != nil {
		return f
	}
	return Request.Forward
}

func answer(r Request, f Interceptor) {
	resp := f(r)
	if resp == nil {
		r.client.Close()
		return
	}
	_ = r.client.Reply(r.Command, resp) // the client may have gone
}
