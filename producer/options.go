package producer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Options configure a Producer. The zero value works.
type Options struct {
	// Group names the producers that answer each other's transaction checks. Only transactions need it.
	Group string
	// Topics are connected to ahead of the first send. Transactions need them, so that checks reach a producer
	// that has restarted and sent nothing yet.
	Topics []string
	// Selector chooses the queue of a message with no Target. Nil is HashJava.
	Selector Selector

	// MaxAttempts is how often a message is tried, in every mode but one-way; 3 by default.
	MaxAttempts int
	// SendTimeout bounds a whole send whose context has no deadline; 30 s by default.
	SendTimeout time.Duration
	// MaxMessageBytes is the largest body, before compression, and where batches are split. The default of 4 MiB is
	// also a broker's.
	MaxMessageBytes int
	// MaxBufferedBytes bounds the messages that are accepted and not yet complete; 32 MiB by default. Sends wait for
	// room, and a message larger than all of it waits until it is alone. Besides, a connection whose broker has stopped
	// reading holds copies of up to 4 MiB of requests, or of one that is larger.
	MaxBufferedBytes int

	// Compression packs bodies of CompressFrom bytes or more, 4096 by default, unless that would not shrink them.
	Compression  Compression
	CompressFrom int
	// DisableCoalescing sends one request for each message, except in SendBatch.
	DisableCoalescing bool
	// NewTopicQueues is how many queues a broker gives a topic that a send creates; 4 by default.
	NewTopicQueues int

	// CheckTransaction tells the broker what became of a transaction whose decision it has not heard, from whichever
	// producer of the group. It must go by durable state, and say TxUnknown while it cannot tell.
	// Its error goes to OnError. Transactions need it.
	CheckTransaction func(context.Context, *rocketmq.Received) (TxState, error)
	// CheckAfter is the age, rounded up to a second, before which a transaction is not checked. Zero leaves it to the
	// broker, whose default is 6 s.
	CheckAfter time.Duration

	// Interceptors see each message, in this order.
	Interceptors []Interceptor
	// OnError gets each background fault as a *rocketmq.OpError, in place of the logger. It may be called from several
	// goroutines at once, and must not call Close.
	OnError func(error)
}

// Compression is a codec for bodies.
type Compression int

// The codecs. This library's consumers unpack all of them.
const (
	Zlib   Compression = iota // every client unpacks it
	Zstd                      // Java's client does from 4.9.4 on; the official Go client does not
	LZ4                       // as Zstd
	Snappy                    // only this library unpacks it; others get the packed bytes
	NoCompression
)

var codecs = [...]protocol.Codec{
	Zlib: protocol.Zlib, Zstd: protocol.Zstd, LZ4: protocol.LZ4, Snappy: protocol.Snappy, NoCompression: protocol.Plain,
}

// complete validates o and fills in its defaults.
func (o Options) complete(ns protocol.Namespace) (Options, error) {
	for _, number := range []struct {
		name  string
		value int64
	}{
		{"MaxAttempts", int64(o.MaxAttempts)}, {"SendTimeout", int64(o.SendTimeout)},
		{"MaxMessageBytes", int64(o.MaxMessageBytes)}, {"MaxBufferedBytes", int64(o.MaxBufferedBytes)},
		{"CompressFrom", int64(o.CompressFrom)}, {"NewTopicQueues", int64(o.NewTopicQueues)}, {"CheckAfter", int64(o.CheckAfter)},
	} {
		if number.value < 0 {
			return o, invalid("Options." + number.name + " is negative")
		}
	}
	switch {
	case o.Compression < 0 || int(o.Compression) >= len(codecs):
		return o, invalid("Options.Compression is not one of the constants")
	case slices.ContainsFunc(o.Interceptors, func(i Interceptor) bool { return i == nil }):
		return o, invalid("Options.Interceptors holds a nil function")
	case o.CheckTransaction != nil && o.Group == "":
		return o, invalid("Options.Group is empty, and brokers send transaction checks to a group")
	case o.CheckTransaction != nil && len(o.Topics) == 0:
		return o, invalid("Options.Topics is empty, so transaction checks would not reach this producer after a restart")
	}
	if o.Group != "" {
		if err := ns.CheckGroup("Options.Group", o.Group); err != nil {
			return o, err
		}
	}
	for _, topic := range o.Topics {
		if err := ns.CheckTopic("Options.Topics", topic); err != nil {
			return o, err
		}
	}

	o.MaxAttempts = cmp.Or(o.MaxAttempts, 3)
	o.SendTimeout = cmp.Or(o.SendTimeout, 30*time.Second)
	o.MaxMessageBytes = cmp.Or(o.MaxMessageBytes, 4<<20)
	o.MaxBufferedBytes = cmp.Or(o.MaxBufferedBytes, 32<<20)
	o.CompressFrom = cmp.Or(o.CompressFrom, 4096)
	o.NewTopicQueues = min(cmp.Or(o.NewTopicQueues, 4), 1<<16)
	o.Interceptors = slices.Clone(o.Interceptors)
	return o, nil
}

func invalid(reason string) error { return fmt.Errorf("%w: %s", rocketmq.ErrInvalid, reason) }
