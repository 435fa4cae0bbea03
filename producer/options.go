package producer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// Options configure a Producer. The zero value works.
type Options struct {
	// Group names the producers that answer each other's transaction checks. Only transactions need it. The default is
	// no group.
	Group string
	// Topics makes the producer connect to the brokers of these topics at once, and keep their routes. Transactions
	// need it, so that checks reach a producer that has restarted and has sent nothing yet. By default, the producer
	// connects at its first send.
	Topics []string
	// Selector chooses the queue of a message that has no Target. The default is HashJava.
	Selector Selector
	// MoveKeysAfter is how long a broker may have no master before its sharding keys move to other brokers. Until then,
	// the sends of those keys fail. The keys move back when the master returns. Each move can change the queue of any key,
	// so order is not kept across it. By default, the keys stay with that broker for as long as the producer runs.
	MoveKeysAfter time.Duration

	// MaxAttempts is how many times a message or a Recall is tried. The default is 3. A one-way message is always tried
	// once.
	MaxAttempts int
	// SendTimeout limits a whole send or Recall, with its retries, if its context has no deadline. It is also the timeout
	// of the context that CheckTransaction gets. The default is 30 s.
	SendTimeout time.Duration
	// MaxMessageBytes is the size of the largest body, before compression. It is also the size at which batches are
	// split. The default is 4 MiB, the same as a broker's.
	MaxMessageBytes int
	// MaxBufferedBytes limits the memory of the messages that are accepted and not yet finished. The default is 32 MiB.
	// A send waits until there is room. A message needs room for its whole size until it is compressed. A message that
	// is larger than the limit waits until it is the only one.
	//
	// While some brokers fail and others work, the messages for the failing brokers get half of this limit together.
	// Any further message for them fails at once, so that it holds up no other.
	//
	// If a broker stops reading, its connection also holds copies of requests. Those are about 4.5 MiB, or one larger
	// request.
	MaxBufferedBytes int

	// Compression is the codec for large bodies. The default is Zlib. A body is sent as it is if compression does not
	// make it smaller.
	Compression Compression
	// CompressFrom is the size in bytes from which a body is compressed. The default is 4096.
	CompressFrom int
	// DisableCoalescing sends one request for each message, except in SendBatch. By default, sends that wait at the
	// same time share a request.
	DisableCoalescing bool
	// NewTopicQueues is how many queues each broker gives to a topic that a send creates. The default is 4. A broker gives
	// no more than its defaultTopicQueueNums, which is usually 8.
	NewTopicQueues int

	// CheckTransaction tells a broker how a transaction ended, if the broker has not got the decision. SendTransaction
	// needs it, and there is no default.
	//
	// Any producer of the group may have begun that transaction. So the function must look in a durable store, and
	// return TxUnknown while it cannot tell. Its error goes to OnError.
	//
	// Up to 16 calls run at once, on goroutines of the producer. The function may call any method but Close, which would
	// wait for it.
	CheckTransaction func(context.Context, *rocketmq.Received) (TxState, error)
	// CheckAfter is how old a transaction must be before a broker checks it. It is rounded up to whole seconds. The
	// default is the broker's setting, which is usually 6 s. If you set CheckAfter, a 5.x broker refuses a late decision,
	// and a check decides instead. A decision is late when both CheckAfter and the broker's setting have passed.
	CheckAfter time.Duration

	// Interceptors see each message before it is sent, in this order. The default is none.
	Interceptors []Interceptor
	// OnError gets each background fault as a *rocketmq.OpError. By default, those go to Config.Logger.
	//
	// It may be called from several goroutines at once. The work that has failed waits until it returns. It may send,
	// but it must not call Flush or Close, which may wait for it.
	OnError func(error)
}

// Compression is a codec for bodies.
type Compression int

// These are the codecs. This library's consumers decompress all of them.
const (
	// Zlib is the default. Every client can decompress it.
	Zlib Compression = iota
	// Zstd needs a Java client from 4.9.4 on, or this library. The official Go client cannot decompress it.
	Zstd
	// LZ4 needs a Java client from 4.9.4 on, or this library. The official Go client cannot decompress it.
	LZ4
	// Snappy needs this library. Other clients get the compressed bytes.
	Snappy
	// NoCompression sends every body as it is.
	NoCompression
)

var codecs = [...]protocol.Codec{
	Zlib: protocol.Zlib, Zstd: protocol.Zstd, LZ4: protocol.LZ4, Snappy: protocol.Snappy, NoCompression: protocol.Plain,
}

// complete validates o, and returns it with its defaults filled in.
func (o Options) complete(ns protocol.Namespace) (Options, error) {
	if err := o.validate(ns); err != nil {
		return o, err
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

func (o Options) validate(ns protocol.Namespace) error {
	numbers := []struct {
		name  string
		value int64
	}{
		{"MoveKeysAfter", int64(o.MoveKeysAfter)},
		{"MaxAttempts", int64(o.MaxAttempts)},
		{"SendTimeout", int64(o.SendTimeout)},
		{"MaxMessageBytes", int64(o.MaxMessageBytes)},
		{"MaxBufferedBytes", int64(o.MaxBufferedBytes)},
		{"CompressFrom", int64(o.CompressFrom)},
		{"NewTopicQueues", int64(o.NewTopicQueues)},
		{"CheckAfter", int64(o.CheckAfter)},
	}
	for _, number := range numbers {
		if number.value < 0 {
			return invalid("Options." + number.name + " is negative")
		}
	}
	switch {
	case o.Compression < 0 || int(o.Compression) >= len(codecs):
		return invalid("Options.Compression is not one of the constants")
	case slices.ContainsFunc(o.Interceptors, func(i Interceptor) bool { return i == nil }):
		return invalid("Options.Interceptors holds a nil function")
	case o.CheckTransaction != nil && o.Group == "":
		return invalid("Options.Group is empty, and brokers send transaction checks to a group")
	case o.CheckTransaction != nil && len(o.Topics) == 0:
		return invalid("Options.Topics is empty, so transaction checks would not reach this producer after a restart")
	}
	if o.Group != "" {
		if err := ns.CheckGroup("Options.Group", o.Group); err != nil {
			return err
		}
	}
	for _, topic := range o.Topics {
		if err := ns.CheckTopic("Options.Topics", topic); err != nil {
			return err
		}
	}
	return nil
}
