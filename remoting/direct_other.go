//go:build !unix

package remoting

import (
	"errors"
	"io"
	"net"
)

// direct does nothing here: sockets offer no write that is sure not to wait.
type direct struct{}

func (*direct) init(net.Conn) {}

func (*direct) TryWrite([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (*direct) reader(conn net.Conn) io.Reader { return conn }
