package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// These make the command a worker for one client, and name its CPU profile.
const (
	workerVariable  = "ROCKETMQ_BENCH_WORKER"
	profileVariable = "ROCKETMQ_BENCH_PROFILE"
)

// drainPatience bounds the wait for a job's messages.
const drainPatience = 3 * time.Minute

// A client is a Go library under test.
type client interface {
	producer(job) (sender, error)
	// consumer passes each body to handle until stop is called.
	consumer(j job, handle func(body []byte)) (stop func() error, err error)
}

// A sender builds a new message, with a tag and one key, for each that it sends.
type sender interface {
	send(key string, body []byte) error
	sendBatch(keys []string, body []byte) error
	// async returns a function that starts a send, whose outcome goes to done.
	async(done func(error)) func(key string, body []byte) error
	close() error
}

var keys = func() (keys [1024]string) {
	for i := range keys {
		keys[i] = fmt.Sprint("key-", i)
	}
	return keys
}()

// serve answers jobs on standard input until it ends.
func serve(process string) error {
	name, isService := strings.CutSuffix(process, serviceSuffix)
	if isService {
		defer runtime.KeepAlive(newServiceHeap())
	}
	if path := os.Getenv(profileVariable); path != "" {
		f, err := os.Create(path)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var m meter
		if err := in.Decode(&m.job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := m.run(name); err != nil {
			m.outcome.Error = err.Error()
		}
		if err := out.Encode(m.outcome); err != nil {
			return err
		}
	}
}

// A meter runs and measures one job.
type meter struct {
	job
	outcome outcome
	began   time.Time
	next    atomic.Int64
}

func allocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func peakBytes() (n int64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &n) // zero where there is no such file
	return n << 10
}

func (m *meter) begin() {
	m.outcome.Allocations, m.outcome.CPU = allocations(), cpuTime()
	m.began = time.Now()
}

func (m *meter) end(messages int, latencies []time.Duration) {
	o := &m.outcome
	o.Elapsed, o.CPU = time.Since(m.began), cpuTime()-o.CPU
	o.Messages, o.Allocations, o.PeakBytes = messages, allocations()-o.Allocations, peakBytes()
	if n := len(latencies); n > 0 {
		slices.Sort(latencies)
		o.P50, o.P99 = latencies[n/2], latencies[n*99/100]
	}
}

func (m *meter) more() bool {
	n := int(m.next.Load())
	return n == 0 || n < m.Messages && time.Since(m.began) < m.Duration
}

func (m *meter) run(name string) (err error) {
	var c client
	switch name {
	case ceiling:
		return m.ceiling()
	case official:
		c = newOfficial()
	default:
		own := newOwn(name == gnet)
		defer own.close()
		c = own
	}
	if m.Work == drain {
		return m.drain(c)
	}
	if m.Work == drainKeys {
		return m.drainKeys(c)
	}
	if m.Work == drainPop {
		return m.drainByPop(c)
	}
	s, err := c.producer(m.job)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if m.Work == relay {
		return m.relay(c, s)
	}
	// One send ahead of the clock finds the route and connects.
	if err := s.send(keys[0], m.Body); err != nil {
		return err
	}
	if m.Work == sendAsync {
		return m.async(s)
	}
	return m.sync(s)
}

func (m *meter) sync(s sender) error {
	var latencies []time.Duration
	if m.Callers == 1 && m.Batch == 1 {
		latencies = make([]time.Duration, 0, m.Messages)
	}
	m.begin()
	var callers errgroup.Group
	for range m.Callers {
		callers.Go(func() (err error) {
			for err == nil && m.more() {
				first := (int(m.next.Add(int64(m.Batch))) - m.Batch) % len(keys)
				start := time.Now()
				if m.Batch == 1 {
					err = s.send(keys[first], m.Body)
				} else {
					err = s.sendBatch(keys[first:first+m.Batch], m.Body)
				}
				if latencies != nil {
					latencies = append(latencies, time.Since(start))
				}
			}
			return err
		})
	}
	err := callers.Wait()
	m.end(int(m.next.Load()), latencies)
	return err
}

func (m *meter) async(s sender) error {
	room, failure := make(chan struct{}, m.InFlight), make(chan error, 1)
	send := s.async(func(err error) {
		if err != nil {
			select {
			case failure <- err:
			default:
			}
		}
		<-room
	})
	m.begin()
	for m.more() {
		room <- struct{}{}
		if err := send(keys[int(m.next.Add(1))%len(keys)], m.Body); err != nil {
			return err
		}
	}
	for range m.InFlight {
		room <- struct{}{}
	}
	m.end(int(m.next.Load()), nil)
	select {
	case err := <-failure:
		return err
	default:
		return nil
	}
}

// A tally counts the distinct messages handled, by the number that starts each body.
type tally struct {
	seen     []atomic.Uint32 // a bit each, to stay out of the memory figures
	count    atomic.Int64
	want     int
	complete chan struct{}
}

func newTally(want int) *tally {
	return &tally{seen: make([]atomic.Uint32, want/32+1), want: want, complete: make(chan struct{})}
}

func (t *tally) add(body []byte) {
	n := binary.BigEndian.Uint32(body)
	if bit := uint32(1) << (n % 32); t.seen[n/32].Or(bit)&bit == 0 && int(t.count.Add(1)) == t.want {
		close(t.complete)
	}
}

func (t *tally) wait() error {
	select {
	case <-t.complete:
		return nil
	case <-time.After(drainPatience):
		return fmt.Errorf("only %d of %d messages were handled", t.count.Load(), t.want)
	}
}

func numbered(body []byte, n int) []byte {
	body = slices.Clone(body)
	binary.BigEndian.PutUint32(body, uint32(n))
	return body
}

func (m *meter) drain(c client) error {
	var first sync.Once
	begin, t := m.begin, newTally(m.Messages)
	stop, err := c.consumer(m.job, func(body []byte) {
		first.Do(begin)
		t.add(body)
	})
	if err != nil {
		return err
	}
	if err = t.wait(); err == nil {
		m.end(m.Messages, nil)
	}
	return errors.Join(err, stop())
}

// primers go ahead of a relay's clock, until every queue is being pulled.
const primers = 2 * queues

func (m *meter) relay(c client, s sender) (err error) {
	epoch := time.Now()
	sent, handled := make([]time.Duration, primers+m.Messages), make([]atomic.Int64, primers+m.Messages)
	primed, all := newTally(primers), newTally(len(sent))
	stop, err := c.consumer(m.job, func(body []byte) {
		n := binary.BigEndian.Uint32(body)
		handled[n].CompareAndSwap(0, int64(time.Since(epoch)))
		if n < primers {
			primed.add(body)
		}
		all.add(body)
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	for i := range sent {
		if i == primers {
			if err := primed.wait(); err != nil {
				return err
			}
			m.begin()
		}
		if i > primers {
			time.Sleep(time.Until(m.began.Add(time.Duration(i-primers) * m.Duration / time.Duration(m.Messages))))
		}
		body := numbered(m.Body, i)
		sent[i] = time.Since(epoch)
		if err := s.send(keys[i%len(keys)], body); err != nil {
			return err
		}
	}
	if err := all.wait(); err != nil {
		return err
	}
	for i := range sent {
		sent[i] = time.Duration(handled[i].Load()) - sent[i]
	}
	m.end(m.Messages, sent[primers:])
	return nil
}

// untimed is the context of every call: the parent ends a worker that hangs.
var untimed = context.Background()
