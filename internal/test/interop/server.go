package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// A Server is one JVM of a cluster: a name server, a broker or the proxy.
type Server struct {
	Name       string // a replica has its master's name
	Addr       string // what clients are told: the relay, if there is one
	ListenAddr string
	Dir        string // its home, with conf/, store/ and output.log

	install   installation
	mainClass string
	flags     []string
	args      []string
	banner    string // printed once it serves
	port      int
	portLock  *flock.Flock

	mu      sync.Mutex
	process *process
}

// Start starts a killed server again, on the same ports and data. Cluster.AwaitRoutes tells when it is routed.
func (s *Server) Start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		return fmt.Errorf("%s is already running", s.Name)
	}
	log, err := os.Create(filepath.Join(s.Dir, "output.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.install.java(s.Dir, s.flags, s.mainClass, s.args...)
	cmd.Stdout, cmd.Stderr = log, log
	p, err := startProcess(cmd)
	if err != nil {
		return err
	}
	for {
		select {
		case <-time.After(50 * time.Millisecond):
			if out, _ := os.ReadFile(log.Name()); bytes.Contains(out, []byte(s.banner)) {
				s.process = p
				return nil
			}
		case <-p.exited:
			return fmt.Errorf("%s did not start: %v\n%s", s.Name, cmd.ProcessState, s.Log())
		case <-ctx.Done():
			p.kill()
			return fmt.Errorf("%s did not start: %w\n%s", s.Name, ctx.Err(), s.Log())
		}
	}
}

// Kill ends the server as a crash would, and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.kill()
		s.process = nil
	}
}

// Log returns the end of what the server has printed since it last started.
func (s *Server) Log() string { return tail(filepath.Join(s.Dir, "output.log")) }

// reservePort picks a port with two free ones below it and one above, which a broker takes too. The range lies under
// the ephemeral one, and the lock keeps other harnesses away, so the ports are still free after a Kill.
func (s *Server) reservePort(host string) error {
	var last error
	for range 100 {
		port := 20002 + 4*rand.IntN(3000)
		path, err := cachePath(filepath.Join("ports", strconv.Itoa(port)))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		lock := flock.New(path)
		locked, err := lock.TryLock()
		if err != nil {
			return err
		}
		if !locked {
			continue
		}
		if last = errors.Join(probe(host, port-2), probe(host, port), probe(host, port+1)); last != nil {
			lock.Close()
			continue
		}
		s.port, s.portLock, s.ListenAddr = port, lock, hostPort(host, port)
		return nil
	}
	return fmt.Errorf("no free port on %s: %w", host, last)
}

func probe(host string, port int) error {
	l, err := net.Listen("tcp", hostPort(host, port))
	if err != nil {
		return err
	}
	return l.Close()
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
