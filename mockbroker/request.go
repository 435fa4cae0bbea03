package mockbroker

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A request is a command on its way through a server.
type request struct {
	*remoting.Command
	conn    *remoting.Conn
	server  *Server
	effect  Effect // of an injected fault
	delayed bool   // by an injected fault
}

// reply answers r, unless resp is nil.
func (r *request) reply(resp *remoting.Command) {
	if resp == nil || r.effect == LoseReply {
		return
	}
	r.server.stamp(resp)
	if r.server.cluster.opts.Version == V4 {
		resp.Encoding = r.Encoding
	}
	// After any other error the connection is gone.
	if err := r.conn.Reply(r.Command, resp); errors.Is(err, remoting.ErrFrameTooLarge) {
		_ = r.conn.Reply(r.Command, r.server.stamp(failure(err)))
	}
}

// footprint is about how much memory r takes while it waits for a message.
func (r *request) footprint() int {
	size := 1024 + len(r.Body) + len(r.Remark)
	for _, f := range r.Fields {
		size += 32 + len(f.Key) + len(f.Value)
	}
	return size
}

// A handler serves one request code for a role.
type handler[R any] func(R, *request) *remoting.Command

// withHeader decodes a handler's header. As on RocketMQ, a missing field is zero.
func withHeader[R, H any, P interface {
	*H
	protocol.Header
}](serve func(R, *request, P) *remoting.Command) handler[R] {
	return func(role R, r *request) *remoting.Command {
		h := P(new(H))
		if err := r.decode(h); err != nil {
			return failure(err)
		}
		return serve(role, r, h)
	}
}

func (r *request) decode(h protocol.Header) error {
	if err := protocol.DecodeFields(r.Fields, h); !errors.Is(err, protocol.ErrMissingField) {
		return err
	}
	return nil
}

// withBody decodes a handler's JSON body.
func withBody[R, B any](serve func(R, *request, *B) *remoting.Command) handler[R] {
	return func(role R, r *request) *remoting.Command {
		body, err := protocol.Unmarshal[B](r.Body)
		if err != nil {
			return failure(err)
		}
		return serve(role, r, &body)
	}
}

func success() *remoting.Command { return &remoting.Command{} }

func successWith[T any](body T) *remoting.Command {
	return &remoting.Command{Body: protocol.Marshal(body)}
}

func refuse(code int32, format string, args ...any) *remoting.Command {
	return &remoting.Command{Code: code, Remark: fmt.Sprintf(format, args...)}
}

// failure is the answer of a real server that met an exception.
func failure(err error) *remoting.Command { return refuse(protocol.SystemError, "%v", err) }

func outcome(err error) *remoting.Command {
	if err != nil {
		return failure(err)
	}
	return success()
}

func notSupported(r *request) *remoting.Command {
	return refuse(protocol.NotSupported, " request type %d not supported", r.Code)
}

// faq is the advice that ends many remarks.
func (v Version) faq() string {
	return "\nSee " + pick(v, "http://rocketmq.apache.org/docs/faq/", "https://rocketmq.apache.org/docs/bestPractice/06FAQ") + " for further details."
}

// invalid is the code for a bad parameter.
func (v Version) invalid() int32 {
	return pick[int32](v, protocol.SystemError, protocol.InvalidParameter)
}

// javaAddr writes an address as Java does: IPv6 in full and without brackets.
func javaAddr(addr netip.AddrPort) string {
	if !addr.Addr().Is6() {
		return addr.String()
	}
	text, ip := "", addr.Addr().As16()
	for i := 0; i < len(ip); i += 2 {
		text += fmt.Sprintf("%x:", int(ip[i])<<8|int(ip[i+1]))
	}
	return text + fmt.Sprint(addr.Port())
}
