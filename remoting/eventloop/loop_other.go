//go:build !(darwin || dragonfly || freebsd || linux || netbsd || openbsd)

package eventloop

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/rocketmq/rocketmq/remoting"
)

// A loop here is a goroutine for each connection: gnet has no poller for this system.
type loop struct {
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
}

func startLoop() (*loop, error) {
	ctx, cancel := context.WithCancel(context.Background())
	return &loop{ctx: ctx, cancel: cancel}, nil
}

func (l *loop) stop() error {
	l.cancel()
	l.readers.Wait()
	return nil
}

func (l *loop) attach(conn *net.TCPConn, recv func([]byte), closed func(error)) (remoting.Link, error) {
	l.readers.Go(func() {
		defer context.AfterFunc(l.ctx, func() { conn.Close() })()
		buf := make([]byte, 64<<10)
		for {
			n, err := conn.Read(buf)
			if n > 0 {
				recv(buf[:n])
			}
			if err != nil {
				closed(err)
				return
			}
		}
	})
	return link{conn}, nil
}

type link struct{ net.Conn }

func (link) TryWrite([]byte) (int, error) { return 0, errors.ErrUnsupported }
