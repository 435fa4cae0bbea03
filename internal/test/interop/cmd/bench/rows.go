package main

import (
	"slices"
	"time"

	"github.com/rocketmq/rocketmq/internal/test/interop"
)

const queues = 8

// work is a kind of job.
type work string

const (
	sendSync  work = "sync"
	sendAsync work = "async"
	drain     work = "drain"
	drainKeys work = "drainKeys" // a drain that checks the order of each key
	drainPop  work = "drainPop"  // a drain by POP, which lasts until every message is acknowledged
	relay     work = "relay"     // from a send to its handler, at a steady rate
)

// A job is one measurement by one client. Java reads the same fields.
type job struct {
	Work     work
	Messages int           // sends and a drainKeys stop at this many or after Duration, whichever comes first
	Duration time.Duration // a relay spreads its messages over this

	Callers, InFlight int
	Batch             int // messages in a send, or most in a handler call
	Keyed, Orderly    bool
	AutoBatch         bool
	ReuseMessages     bool // only this library has the option

	// For drainKeys.
	Keys        int  // message n has the key n % Keys
	ByKey       bool // the subscription has an OrderKey
	Concurrency int  // zero is the client's default
	HandlerTime time.Duration

	NameServers          []string
	Broker, Topic, Group string
	Body                 []byte
}

func (j job) drains() bool { return j.Work == drain || j.Work == drainKeys || j.Work == drainPop }

// An outcome covers the sends, or a drain from its first message to its last.
type outcome struct {
	Messages     int
	Elapsed, CPU time.Duration
	P50, P99     time.Duration
	Allocations  uint64 // Go only
	PeakBytes    int64  // resident, over the life of a Go process; Linux only
	Error        string
}

func (o outcome) rate() float64 { return float64(o.Messages) / o.Elapsed.Seconds() }
func (o outcome) cpuMicros() float64 {
	return float64(o.CPU.Nanoseconds()) / 1000 / float64(o.Messages)
}
func (o outcome) allocations() float64 { return float64(o.Allocations) / float64(o.Messages) }

// The clients, as -clients names them.
const (
	library   = "library"
	byKey     = "bykey" // the library with an OrderKey
	gnet      = "gnet"
	java      = "java"
	autoBatch = "autobatch"
	official  = "official"
	ceiling   = "ceiling"
)

// javaJSON is the process that runs Java's POP drains. The binary header has no room for POP's request codes.
const javaJSON = "java-json"

var clientOrder = []string{library, byKey, gnet, java, autoBatch, official, ceiling}

var clientTitles = map[string]string{
	library: "This library", gnet: "This library on gnet", java: "Java", autoBatch: "Java 5.x, auto-batching",
	official: "Official Go client", ceiling: "Ceiling", byKey: "This library, by key",
}

// A row is one kind of work, which its clients do in turns.
type row struct {
	name, title string
	job         job
	clients     []string
	bodyBytes   int
	properties  bool // each message of the backlog has three user properties
	distant     bool // behind a relay that adds 2 ms to a round trip
	inService   bool // each Go client runs in a process that has a serviceHeap
	fresh       bool // run once, in a new process, for its peak memory
}

// waits reports whether the row's time goes to sleeping handlers. Its rate then hardly varies, and needs no warm JVM.
func (r row) waits() bool { return r.job.HandlerTime > 0 }

func (r row) runsOn(line interop.Line) bool { return r.job.Work != drainPop || line == interop.V5 }

// processOf names the process in which a client runs the row.
func (r row) processOf(client string) string {
	if client == java && r.job.Work == drainPop {
		return javaJSON
	}
	if r.inService && (client == library || client == official) {
		return client + serviceSuffix
	}
	return client
}

func allRows() []row {
	const kib, spell = 1024, 700 * time.Millisecond
	peers := []string{library, java, official}
	and := func(more ...string) []string { return slices.Concat(peers, more) }
	callers := func(n, batch int) job {
		return job{Work: sendSync, Callers: n, Batch: batch, Messages: 150_000, Duration: spell}
	}
	async := job{Work: sendAsync, InFlight: 256, Batch: 1, Messages: 150_000, Duration: spell}
	keyed, large := async, async
	keyed.Keyed, large.Messages = true, 3000
	backlog := func(n, batch int) job { return job{Work: drain, Messages: n, Batch: batch} }
	reusing := backlog(200_000, 1)
	reusing.ReuseMessages = true
	orderly := backlog(100_000, 1)
	orderly.Orderly = true
	instant := job{Work: drainKeys, Messages: 200_000, Batch: 1, Orderly: true, Keys: 1000}
	slow := instant
	slow.Messages, slow.Duration = 40_000, 2*time.Second
	slow.Concurrency, slow.HandlerTime = 500, 50*time.Millisecond
	return []row{
		{name: "sync1", title: "Sync, 1 caller", job: callers(1, 1), clients: and(gnet, ceiling), bodyBytes: kib},
		{name: "sync64", title: "Sync, 64 callers", job: callers(64, 1), clients: and(autoBatch, ceiling), bodyBytes: kib},
		{name: "async", title: "Async, 256 in flight", job: async, clients: and(gnet, autoBatch, ceiling), bodyBytes: kib},
		{name: "batch", title: "Batches of 32, 8 callers", job: callers(8, 32), clients: and(ceiling), bodyBytes: kib},
		{name: "drain", title: "Drain, one a handler call", job: backlog(200_000, 1), clients: and(gnet, ceiling), bodyBytes: kib},
		{name: "drain-heap", title: "Drain, with 64 MiB of live heap", job: backlog(200_000, 1), clients: peers, bodyBytes: kib, inService: true},
		{name: "drain-reuse", title: "Drain, with ReuseMessages", job: reusing, clients: and(ceiling), bodyBytes: kib},
		{name: "drain32", title: "Drain, 32 a handler call", job: backlog(200_000, 32), clients: and(ceiling), bodyBytes: kib},
		{name: "orderly", title: "Drain, orderly", job: orderly, clients: peers, bodyBytes: kib},
		{name: "properties", title: "Drain, three user properties", job: backlog(100_000, 1), clients: peers, bodyBytes: kib, properties: true},
		{name: "bykey-cpu", title: "An instant handler", job: instant, clients: []string{library, byKey}, bodyBytes: kib},
		{name: "bykey", title: "A 50 ms handler, 500 at once", job: slow, clients: []string{library, byKey, java}, bodyBytes: kib},
		{name: "latency", title: "Send to handler at 200 a second", job: job{Work: relay, Batch: 1, Messages: 400, Duration: 2 * time.Second}, clients: peers, bodyBytes: kib},
		{name: "small", title: "Async, 100-byte bodies", job: async, clients: and(autoBatch), bodyBytes: 100},
		{name: "large", title: "Async, 64 KiB bodies", job: large, clients: peers, bodyBytes: 64 * kib},
		{name: "keyed", title: "Async, with a sharding key", job: keyed, clients: peers, bodyBytes: kib},
		{name: "memory", title: "Drain", job: backlog(200_000, 1), clients: []string{library}, bodyBytes: kib, fresh: true},
		{name: "memory10", title: "Drain of ten times as many", job: backlog(2_000_000, 1), clients: []string{library}, bodyBytes: kib, fresh: true},
		// The broker is busy with a POP drain's acknowledgements a minute later. So no other row follows on its broker.
		{name: "pop", title: "Drain by POP", job: job{Work: drainPop, Messages: 40_000, Batch: 1}, clients: []string{library, java}, bodyBytes: kib},
		{name: "distant-async", title: "Async, 2 ms more round trip", job: async, clients: peers, bodyBytes: kib, distant: true},
		{name: "distant-drain", title: "Drain, 2 ms more round trip", job: backlog(40_000, 1), clients: peers, bodyBytes: kib, distant: true},
	}
}
