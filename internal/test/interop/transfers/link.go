package transfers

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

// A link stands between the services and the database.
type link struct {
	addr  string
	relay *interop.Relay

	losesCommits, refuses atomic.Bool
	clients               sync.Map // its keys are the open connections
}

func newLink(target string) (l *link, err error) {
	l = &link{}
	l.relay = interop.NewRelay(l.serve)
	l.addr, err = l.relay.Listen(target)
	return l, err
}

func (l *link) serve(client, server net.Conn) {
	l.clients.Store(client, nil)
	defer l.clients.Delete(client)
	if l.refuses.Load() {
		return
	}
	interop.BothWays(func(dst, src net.Conn) {
		var to io.Writer = dst
		if dst == client {
			to = answers{link: l, client: client}
		}
		_, _ = io.Copy(to, src) // either side may end it
	})(client, server)
}

// commitAnswer is how PostgreSQL says that a transaction has committed.
var commitAnswer = []byte("COMMIT\x00")

// answers writes to a client. While its link loses commits, such an answer breaks the connection.
type answers struct {
	link   *link
	client net.Conn
}

func (a answers) Write(p []byte) (int, error) {
	if a.link.losesCommits.Load() && bytes.Contains(p, commitAnswer) {
		return 0, net.ErrClosed
	}
	return a.client.Write(p)
}

// cut closes every connection. For a moment before that, transactions commit and seem to fail. With staysDown, new
// connections are refused meanwhile and for a moment after, so Send cannot find out what happened.
func (l *link) cut(staysDown bool) {
	l.refuses.Store(staysDown)
	l.losesCommits.Store(true)
	time.Sleep(60 * time.Millisecond)
	for client := range l.clients.Range {
		client.(net.Conn).Close()
	}
	l.losesCommits.Store(false)
	if staysDown {
		time.Sleep(200 * time.Millisecond)
	}
	l.refuses.Store(false)
}

func (l *link) close() { l.relay.Close() }
