package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// JavaOptions describe a JVM for Java clients.
type JavaOptions struct {
	Line      Line
	Benchmark bool // the JVM's own defaults, on a 512 MB heap
	JVMFlags  []string
}

// Java is a JVM that runs any number of one line's real clients. It is safe for concurrent use.
type Java struct {
	Line Line
	Dir  string // its user.home: broadcast offsets are under .rocketmq_offsets, and the client's log under logs

	process *process
	lastID  atomic.Int64
	streams sync.Map // int64 to func(output)
	writing sync.Mutex
	ended   chan struct{}
	failure error // why the output ended; set before ended is closed
}

// output is one line that the JVM prints: the answer to a call, or an event of a client.
type output struct {
	ID    int64
	Value json.RawMessage
	Error string
}

// StartJava starts a JVM. ctx bounds only the start.
func StartJava(ctx context.Context, opts JavaOptions) (*Java, error) {
	in, err := install(ctx, opts.Line)
	if err != nil {
		return nil, err
	}
	home, err := newHome()
	j := &Java{Line: opts.Line, Dir: home, ended: make(chan struct{})}
	if err == nil {
		err = j.start(in, append(jvmProfile(opts.Benchmark), opts.JVMFlags...))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	return j, nil
}

func (j *Java) start(in installation, flags []string) error {
	log, err := os.Create(filepath.Join(j.Dir, "output.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	cmd := in.java(j.Dir, append(flags, "-Dinterop.driver=true"), "interop.Driver")
	cmd.Stdout, cmd.Stderr = w, log
	if j.process, err = startProcess(cmd); err != nil {
		return errors.Join(err, r.Close())
	}
	go j.read(r)
	return nil
}

func (j *Java) read(r io.ReadCloser) {
	defer close(j.ended)
	defer r.Close()
	for lines := json.NewDecoder(r); ; {
		var out output
		if err := lines.Decode(&out); err != nil {
			j.failure = fmt.Errorf("the JVM has stopped: %w\n%s", err, j.Log())
			return
		}
		if receive, ok := j.streams.Load(out.ID); ok {
			receive.(func(output))(out)
		}
	}
}

// Log returns the end of what the JVM has printed on standard error.
func (j *Java) Log() string { return tail(filepath.Join(j.Dir, "output.log")) }

// Close kills the JVM, so clients that are still open end as in a crash.
func (j *Java) Close() error {
	j.process.kill()
	<-j.ended
	return os.RemoveAll(j.Dir)
}

// None is the result of a command that has none.
type None struct{}

// Call runs a command, named after its Java class as in "Producers.Send". The fields of args fill the class's public
// fields of the same names, whatever their case. A []byte is a byte[], and a time.Duration a long of nanoseconds.
func Call[Result, Args any](ctx context.Context, j *Java, command string, args Args) (Result, error) {
	var result Result
	answer := make(chan output, 1)
	id := j.lastID.Add(1)
	j.streams.Store(id, func(out output) { answer <- out })
	defer j.streams.Delete(id)

	text, err := json.Marshal(args)
	if err != nil {
		return result, err
	}
	j.writing.Lock()
	_, err = fmt.Fprintf(j.process.stdin, "%d %s %s\n", id, strings.ReplaceAll(command, ".", "$"), text)
	j.writing.Unlock()
	if err != nil {
		return result, fmt.Errorf("%s: %w\n%s", command, err, j.Log())
	}
	select {
	case out := <-answer:
		if out.Error != "" {
			return result, fmt.Errorf("%s: %s", command, out.Error)
		}
		if out.Value == nil {
			return result, nil
		}
		err := json.Unmarshal(out.Value, &result)
		return result, err
	case <-j.ended:
		return result, fmt.Errorf("%s: %w", command, j.failure)
	case <-ctx.Done():
		return result, fmt.Errorf("%s: %w", command, ctx.Err())
	}
}

// A JavaClient is a client that lives in the JVM. As a field of a command's arguments, it lets the command find that
// client with Driver.client.
type JavaClient struct {
	Handle   int64
	ClientID string `json:"-"` // as brokers know it

	java *Java
}

// Close shuts the client down gracefully, and returns after its last event. It may be repeated.
func (c JavaClient) Close(ctx context.Context) error {
	_, err := Call[None](ctx, c.java, "Driver.Close", c)
	c.java.streams.Delete(c.Handle)
	return err
}

// events keeps what a client reports through Driver.emit.
type events[Event any] struct {
	mu   sync.Mutex
	list []Event
}

func (e *events[Event]) add(out output) {
	var event Event
	if err := json.Unmarshal(out.Value, &event); err != nil {
		panic(fmt.Sprintf("the Java and Go types of an event disagree: %v", err))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.list = append(e.list, event)
}

func (e *events[Event]) all() []Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.list[:len(e.list):len(e.list)]
}

// open runs a command that starts a client from its handle and options, and that returns its client id.
// receive, if not nil, gets the client's events.
func open[Options any](ctx context.Context, j *Java, command string, opts Options, receive func(output)) (JavaClient, error) {
	c := JavaClient{Handle: j.lastID.Add(1), java: j}
	if receive != nil {
		j.streams.Store(c.Handle, receive)
	}
	var err error
	c.ClientID, err = Call[string](ctx, j, command, struct {
		Handle  int64
		Options Options
	}{c.Handle, opts})
	if err != nil {
		j.streams.Delete(c.Handle)
	}
	return c, err
}
