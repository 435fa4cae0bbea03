package interop

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// JavaConfig is what every Java client takes.
type JavaConfig struct {
	NameServers []string // loopback only
	Group       string   // a new one by default
	Instance    string   // the client id after "127.0.0.1@"; unique by default
	Namespace   string
	TLS         bool   // without verifying the server, as is Java's default
	TraceTopic  string // empty is off

	AccessKey, SecretKey, SecurityToken string
}

// JavaMessage is a message as Java sends it.
type JavaMessage struct {
	Topic, Tag  string
	Keys        []string
	Body        []byte
	Properties  map[string]string
	Flag        int32
	DelayLevel  int
	DeliverAt   time.Time `json:",omitzero"` // 5.x only
	ShardingKey string    // given to SelectMessageQueueByHash
	Target      JavaQueue // zero: Java chooses
}

// JavaQueue is Java's MessageQueue. It converts to and from rocketmq.Queue.
type JavaQueue struct {
	Topic, Broker string
	ID            int
}

// JavaResult is Java's SendResult. A oneway send has only the ID.
type JavaResult struct {
	ID, OffsetID string
	Queue        JavaQueue
	Offset       int64
	Status       string // such as SEND_OK
	RecallHandle string // set if a 5.x timer holds the message
	Error        string
}

// SendMode is a way of sending several messages.
type SendMode string

// The modes. Async has up to 64 in flight, and Batch sends all as one.
const (
	Sync   SendMode = "SYNC"
	Async  SendMode = "ASYNC"
	Oneway SendMode = "ONEWAY"
	Batch  SendMode = "BATCH"
)

// TxState is Java's LocalTransactionState. Empty is TxUnknown.
type TxState string

// The states.
const (
	TxCommit   TxState = "COMMIT_MESSAGE"
	TxRollback TxState = "ROLLBACK_MESSAGE"
	TxUnknown  TxState = "UNKNOW"
)

// JavaProducerOptions describe a Java producer.
type JavaProducerOptions struct {
	JavaConfig
	Compression string  // ZLIB (empty), LZ4 or ZSTD, for bodies from 4096 bytes
	Check       TxState // the answer to checks of messages that this producer did not send
}

// JavaProducer is Java's TransactionMQProducer, which also sends in every other mode.
type JavaProducer struct {
	JavaClient
	checks events[JavaReceived]
}

// NewProducer starts a producer.
func (j *Java) NewProducer(ctx context.Context, opts JavaProducerOptions) (p *JavaProducer, err error) {
	p = new(JavaProducer)
	p.JavaClient, err = open(ctx, j, "Producers.Start", opts, p.checks.add)
	return p, err
}

// Send returns a result for each message, and an error if any of them failed.
func (p *JavaProducer) Send(ctx context.Context, mode SendMode, msgs ...JavaMessage) ([]JavaResult, error) {
	results, err := Call[[]JavaResult](ctx, p.java, "Producers.Send", struct {
		JavaClient
		Mode     SendMode
		Messages []JavaMessage
	}{p.JavaClient, mode, msgs})
	for i, r := range results {
		if r.Error != "" {
			return results, errors.Join(err, fmt.Errorf("message %d: %s", i, r.Error))
		}
	}
	return results, err
}

// SendTransaction sends a half message whose local transaction ends in local, and whose checks are answered with check.
func (p *JavaProducer) SendTransaction(ctx context.Context, msg JavaMessage, local, check TxState) (JavaResult, error) {
	return Call[JavaResult](ctx, p.java, "Producers.Transact", struct {
		JavaClient
		Message      JavaMessage
		Local, Check TxState
	}{p.JavaClient, msg, local, check})
}

// Recall calls recallMessage, which only the 5.x client has, and returns the message's id.
func (p *JavaProducer) Recall(ctx context.Context, topic, handle string) (string, error) {
	return Call[string](ctx, p.java, "Producers.Recall", struct {
		JavaClient
		Topic, RecallHandle string
	}{p.JavaClient, topic, handle})
}

// Checks returns the message of each check so far.
func (p *JavaProducer) Checks() []JavaReceived { return p.checks.all() }

// Queues returns the queues that the producer would choose from, in its order.
func (p *JavaProducer) Queues(ctx context.Context, topic string) ([]JavaQueue, error) {
	return Call[[]JavaQueue](ctx, p.java, "Producers.Queues", struct {
		JavaClient
		Topic string
	}{p.JavaClient, topic})
}
