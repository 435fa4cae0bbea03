package eventloop

import (
	"fmt"
	"net"
	"sync"

	"github.com/rocketmq/rocketmq/remoting"
)

var errTransportClosed = fmt.Errorf("the transport is closed: %w", net.ErrClosed)

// A Transport is a [remoting.Transport] that reads all of its connections on one event loop, which starts with the
// first of them. Clients may share it. It is safe for concurrent use.
type Transport struct {
	mu     sync.Mutex // held while attaching, which would hang on a loop that has stopped
	loop   *loop
	closed bool
}

// New returns a Transport, which the caller closes after the clients that use it.
func New() *Transport { return new(Transport) }

// Attach implements [remoting.Transport] for a TCP connection.
func (t *Transport) Attach(conn net.Conn, recv func([]byte), closed func(error)) (remoting.Link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tcp, ok := conn.(*net.TCPConn)
	var err error
	switch {
	case !ok:
		err = fmt.Errorf("an event loop needs a *net.TCPConn, not a %T", conn)
	case t.closed:
		err = errTransportClosed
	case t.loop == nil:
		t.loop, err = startLoop()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return t.loop.attach(tcp, recv, closed)
}

// Close ends the connections and waits for the loop to stop, so a Handler must not call it. It may be repeated.
func (t *Transport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	loop := t.loop
	t.loop, t.closed = nil, true
	if loop == nil {
		return nil
	}
	return loop.stop()
}
