package cluster

import (
	"errors"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

// A Request is a request that a broker sent to this client.
type Request struct {
	*remoting.Command
	Addr string // the address of the broker
	conn *remoting.Conn
}

// Reply answers the request, unless it is one-way. It never blocks. It returns no error, because nobody waits for the
// answer once the connection has ended.
func (r *Request) Reply(resp *remoting.Command) {
	err := r.conn.Reply(r.Command, resp)
	if errors.Is(err, remoting.ErrFrameTooLarge) {
		_ = r.conn.Reply(r.Command, &remoting.Command{Code: protocol.SystemError, Remark: err.Error()})
	}
}

// serve passes req to the client's owner, and refuses it if the owner does not take it.
func (c *Client) serve(req *Request) {
	taken := false
	if c.opts.Serve != nil {
		taken = c.opts.Serve(req)
	}
	if !taken {
		req.Reply(&remoting.Command{Code: protocol.NotSupported, Remark: "this client does not serve the request"})
	}
}
