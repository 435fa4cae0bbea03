package chaos

import (
	"context"
	"encoding/binary"
	"log/slog"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/backoff"
)

const maxAttempts = 3

func clientConfig(nameServers []string, requestTimeout time.Duration, logger *slog.Logger) rocketmq.Config {
	return rocketmq.Config{NameServers: nameServers, RequestTimeout: requestTimeout, Logger: logger}
}

// A group is one way to consume. Each has a topic of its own, and a consumer in every member process.
type group uint8

const (
	concurrent group = iota
	batched
	orderly
	pullAuto
	pullManual
	broadcast
	orderlyBroadcast
	byKey
	byKeyBatched
	byKeyBroadcast
	popSingly
	popBatched
	groupCount
)

// groupsOf returns the groups of a run: those that have an OrderKey, those that pop, or the others.
func groupsOf(opts Options) (groups []group) {
	for g := range groupCount {
		if g.hasOrderKey() == opts.ByKey && g.pops() == opts.Pop {
			groups = append(groups, g)
		}
	}
	return groups
}

func (g group) String() string {
	return [...]string{
		"concurrent", "batched", "orderly", "pull-auto", "pull-manual", "broadcast", "orderly-broadcast",
		"by-key", "by-key-batched", "by-key-broadcast", "pop", "pop-batched",
	}[g]
}

func (g group) topic() string { return "chaos-" + g.String() }
func (g group) broadcasts() bool {
	return g == broadcast || g == orderlyBroadcast || g == byKeyBroadcast
}
func (g group) polls() bool       { return g == pullAuto || g == pullManual }
func (g group) pops() bool        { return g == popSingly || g == popBatched }
func (g group) ordered() bool     { return g == orderly || g == orderlyBroadcast || g.hasOrderKey() }
func (g group) hasOrderKey() bool { return g == byKey || g == byKeyBatched || g == byKeyBroadcast }

// locks reports whether the group's queues need the brokers' orderly locks.
func (g group) locks() bool { return g.ordered() && !g.broadcasts() }

// A serial numbers the messages of a run, in the order that they were handed to producers. It also decides their fate.
type serial int32

// body is sometimes large enough to be compressed.
func (n serial) body() []byte {
	size := 64
	if n%211 == 0 {
		size = 6000
	}
	body := make([]byte, size)
	binary.BigEndian.PutUint32(body, uint32(n))
	return body
}

// serialOf returns -1 for a body that no serial has.
func serialOf(body []byte) serial {
	if len(body) >= 4 {
		if n := serial(binary.BigEndian.Uint32(body)); string(n.body()) == string(body) {
			return n
		}
	}
	return -1
}

// process is what a handler does with the message.
func (n serial) process(ctx context.Context, g group, attempt int) (err error) {
	if work := n.work(); work > 0 {
		err = backoff.Sleep(ctx, work)
	}
	if n.fails(g, attempt) {
		return errPlanned
	}
	return err
}

// work is how long a handler takes, so that faults meet running calls.
func (n serial) work() time.Duration {
	switch {
	case n%1999 == 0:
		return 200 * time.Millisecond
	case n%5 == 0:
		return time.Millisecond
	}
	return 0
}

// fails says whether a handler fails. Some messages always do, except in broadcast, which has no dead letters.
func (n serial) fails(g group, attempt int) bool {
	return n%101 == 1 && attempt == 1 || n%251 == 2 && !g.broadcasts()
}
