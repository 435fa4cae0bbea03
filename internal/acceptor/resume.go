package acceptor

import (
	"bytes"
	"io"
	"net"

	"github.com/rocketmq/rocketmq/remoting"
)

// A resumedConn gives back the bytes that were read to tell TLS from plain.
type resumedConn struct {
	net.Conn
	stream io.Reader
}

func resumeConn(conn net.Conn, first []byte) net.Conn {
	return resumedConn{conn, io.MultiReader(bytes.NewReader(first), conn)}
}

func (c resumedConn) Read(p []byte) (int, error) { return c.stream.Read(p) }

// A resumedTransport does the same for a plain connection.
type resumedTransport struct {
	remoting.Transport
	first []byte
}

func (t resumedTransport) Attach(conn net.Conn, recv func([]byte), closed func(error)) (remoting.Link, error) {
	return t.Transport.Attach(conn, func(p []byte) {
		if t.first != nil {
			recv(t.first)
			t.first = nil
		}
		recv(p)
	}, closed)
}
