package mockbroker

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/acceptor"
	"github.com/rocketmq/rocketmq/remoting"
)

// A role is what makes a Server a broker or a name server. All but starting run under the server's mu.
type role interface {
	starting(addr netip.AddrPort) // the address is bound
	started()
	stopped()
	serve(r *request) *remoting.Command // nil: no answer, or a later one
	disconnected(conn *remoting.Conn)
}

// A Server is one broker or name server. It is safe for concurrent use.
type Server struct {
	cluster *Cluster
	name    string
	role    role

	life     sync.Mutex // orders Start and Stop, and guards the next two
	bind     string
	listener *acceptor.Acceptor
	workers  sync.WaitGroup

	mu         *sync.Mutex // the role's, which guards its state and all below
	addr       netip.AddrPort
	running    bool
	ctx        context.Context // ends on Stop
	cancel     context.CancelFunc
	conns      map[*remoting.Conn]bool
	injections []*Injection
}

// Name returns a broker's name, which its replica shares, or "name server".
func (s *Server) Name() string { return s.name }

// Addr returns the host and port to dial.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr.String()
}

// Start brings a stopped server back, on the same address and with the same data, but with no members and no locks.
// It does nothing to a running one.
func (s *Server) Start() error {
	s.life.Lock()
	defer s.life.Unlock()
	if s.cluster.closed.Load() {
		return rocketmq.ErrClosed
	}
	if s.listener != nil {
		return nil
	}
	ready := make(chan struct{})
	defer close(ready)
	listener, err := s.cluster.listen(s.bind, s.handle, func(conn *remoting.Conn) {
		<-ready // a client may be knocking already
		s.accept(conn)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	addr := listener.Addr()
	host, _, _ := net.SplitHostPort(s.bind)
	s.listener, s.bind = listener, net.JoinHostPort(host, fmt.Sprint(addr.Port()))
	if addr.Addr().IsUnspecified() {
		addr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	s.role.starting(addr)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.addr, s.running, s.conns = addr, true, map[*remoting.Conn]bool{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.role.started()
	return nil
}

// Stop closes the server's port and connections, as a crash would. A broker leaves the routes at once, and its data
// can still be inspected. Stop may be repeated.
func (s *Server) Stop() {
	s.life.Lock()
	defer s.life.Unlock()
	if s.listener == nil {
		return
	}
	s.mu.Lock()
	s.running = false
	s.cancel()
	s.role.stopped()
	s.mu.Unlock()
	if err := s.listener.Close(); err != nil {
		s.cluster.opts.Logger.Error("mock server did not stop cleanly", "server", s.name, "error", err)
	}
	s.listener = nil
	s.workers.Wait()
}

// DropConnections closes every connection, which ends its client's membership. The server goes on accepting new ones.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		s.drop(conn)
	}
}

func (s *Server) drop(conn *remoting.Conn) {
	_ = conn.Close() // the peer may have closed it first
	if s.running && s.conns[conn] {
		delete(s.conns, conn)
		s.role.disconnected(conn)
	}
}

func (s *Server) accept(conn *remoting.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[conn] = true
	s.spawn(func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-conn.Done():
			s.locked(func() { s.drop(conn) })
		}
	})
}

// spawn runs f on a goroutine that Stop cancels and waits for. s.mu is held.
func (s *Server) spawn(f func(ctx context.Context)) {
	if ctx := s.ctx; s.running {
		s.workers.Go(func() { f(ctx) })
	}
}

// locked runs f under s.mu, unless the server has stopped.
func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running {
		f()
	}
}

func (s *Server) handle(conn *remoting.Conn, cmd *remoting.Command) {
	s.locked(func() { s.serveWithFaults(&request{Command: cmd, conn: conn, server: s}) })
}

// stamp marks a command as a Java server's. 5.x writes JSON headers only.
func (s *Server) stamp(cmd *remoting.Command) *remoting.Command {
	cmd.Language, cmd.Version, cmd.Encoding = "JAVA", s.cluster.opts.Version.number(), remoting.JSON
	return cmd
}

// tell sends a client a one-way request, in the background and without caring whether it arrives. s.mu is held.
func (s *Server) tell(conn *remoting.Conn, cmd *remoting.Command) {
	s.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_ = conn.Oneway(ctx, s.stamp(cmd))
	})
}

// ask sends a client a request and waits for the answer. s.mu is not held.
func (s *Server) ask(ctx context.Context, conn *remoting.Conn, cmd *remoting.Command, patience time.Duration) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return conn.Call(ctx, s.stamp(cmd))
}
