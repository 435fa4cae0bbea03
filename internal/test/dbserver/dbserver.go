// Package dbserver runs an installed database server for a test. Each server listens on loopback only, has no
// password, and keeps its data in a temporary folder. The package imports no driver.
package dbserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// A Server is a running database server, with its default settings for durability and isolation.
type Server struct {
	Addr string // host and port
	User string // may do everything

	dir     string
	product product
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start creates an empty database server of that kind, and returns once it takes connections. ctx bounds only the start.
func Start(ctx context.Context, kind Kind) (*Server, error) {
	product, known := products[kind]
	if !known {
		return nil, fmt.Errorf("the database %q is not one of %s, %s and %s", kind, PostgreSQL, MariaDB, MySQL)
	}
	dir, err := os.MkdirTemp("", "rocketmq-db-")
	if err != nil {
		return nil, err
	}
	s := &Server{User: product.user, dir: dir, product: product}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", kind, err), s.Close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	data := filepath.Join(s.dir, "data")
	initialize, err := s.command(ctx, s.product.initialize(data))
	if err != nil {
		return err
	}
	if output, err := initialize.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}

	if s.Addr, err = freeAddr(); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(s.Addr)
	serve, err := s.command(context.WithoutCancel(ctx), s.product.serve(data, port))
	if err != nil {
		return err
	}
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	serve.Stdout = log
	serve.Stderr = log
	if err := serve.Start(); err != nil {
		return err
	}
	s.cmd = serve
	s.exited = make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = serve.Wait() // the log says more
	}()
	return s.awaitReady(ctx)
}

// command returns one of the product's programs, set up to run in the server's folder.
func (s *Server) command(ctx context.Context, args []string) (*exec.Cmd, error) {
	path, err := s.product.find(args[0])
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, args[1:]...)
	cmd.Dir = s.dir
	return cmd, confine(cmd, s.product.stopSignal)
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "output.log") }

func (s *Server) awaitReady(ctx context.Context) error {
	for {
		log, err := os.ReadFile(s.logPath())
		if err != nil {
			return err
		}
		if strings.Contains(string(log), s.product.readyText) {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.exited:
			log, _ = os.ReadFile(s.logPath())
			return fmt.Errorf("the server ended:\n%s", log)
		case <-ctx.Done():
			return fmt.Errorf("%w:\n%s", ctx.Err(), log)
		}
	}
}

// Close stops the server at once, and removes its data.
func (s *Server) Close() error {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(s.product.stopSignal) // fails only if it has ended
		<-s.exited
	}
	return os.RemoveAll(s.dir)
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
