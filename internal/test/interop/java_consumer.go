package interop

import (
	"context"
	"time"
)

// JavaReceived is Java's MessageExt.
type JavaReceived struct {
	Topic, Tag string
	Keys       []string
	Body       []byte // unpacked; nil with OmitBodies
	BodySHA256 string // in lower-case hex
	BodyLength int
	Properties map[string]string // those whose names Java allows a user
	System     map[string]string // the others
	Flag       int32
	SysFlag    int32

	ID, OffsetID        string
	Queue               JavaQueue // where it was read: the retry queue for a push consumer's retry
	Offset, LogOffset   int64
	ReconsumeTimes      int
	BornAt, StoredAt    time.Time
	BornHost, StoreHost string
}

// JavaDelivery is one call of a push consumer's listener.
type JavaDelivery struct {
	JavaReceived
	Start, End time.Time
	Failed     bool
}

// JavaSubscription is a topic and its filter: Tags such as "a || b", or SQL. With neither it matches all.
type JavaSubscription struct{ Topic, Tags, SQL string }

// JavaConsumerOptions are what push and lite pull consumers share.
type JavaConsumerOptions struct {
	JavaConfig
	Subscriptions []JavaSubscription
	Broadcast     bool
	FromLast      bool // a new group starts at the first message otherwise
	OmitBodies    bool
}

// JavaPushOptions describe a Java push consumer, whose listener gets one message a call.
type JavaPushOptions struct {
	JavaConsumerOptions
	Orderly           bool
	Strategy          string         // AVG (empty), AVG_BY_CIRCLE or CONSISTENT_HASH
	Threads           int            // 20
	HandlerDelay      time.Duration  // spent in each call
	Failures          map[string]int // a message with this key fails so many times; key "*" stands for every message
	MaxReconsumeTimes int            // zero: Java's default
	AwaitTermination  time.Duration  // awaitTerminationMillisWhenShutdown

	// Pop makes a 5.x consumer ask the brokers for its mode. It pops once they say so: see [SetPopMode] and [StartJavaPop].
	Pop           bool
	InvisibleTime time.Duration // from 5 s to 300 s; zero is Java's 60 s
}

// JavaPush is Java's DefaultMQPushConsumer.
type JavaPush struct {
	JavaClient
	deliveries events[JavaDelivery]
}

// NewPush starts a push consumer.
func (j *Java) NewPush(ctx context.Context, opts JavaPushOptions) (c *JavaPush, err error) {
	c = new(JavaPush)
	c.JavaClient, err = open(ctx, j, "PushConsumers.Start", opts, c.deliveries.add)
	return c, err
}

// Deliveries returns the listener's calls so far, in the order that they ended. It does not copy them.
func (c *JavaPush) Deliveries() []JavaDelivery { return c.deliveries.all() }

// Owned returns the topic's queues that the consumer is working on, sorted.
func (c *JavaPush) Owned(ctx context.Context, topic string) ([]JavaQueue, error) {
	return Call[[]JavaQueue](ctx, c.java, "PushConsumers.Owned", struct {
		JavaClient
		Topic string
	}{c.JavaClient, topic})
}

// Popped returns the topic's queues that the consumer pops, sorted. The id -1 stands for all queues of a broker.
func (c *JavaPush) Popped(ctx context.Context, topic string) ([]JavaQueue, error) {
	return Call[[]JavaQueue](ctx, c.java, "PushConsumers.Popped", struct {
		JavaClient
		Topic string
	}{c.JavaClient, topic})
}

// Rebalance makes the consumer refresh its routes and rebalance now, instead of within its 20 s.
func (c *JavaPush) Rebalance(ctx context.Context) error {
	_, err := Call[None](ctx, c.java, "PushConsumers.Rebalance", c.JavaClient)
	return err
}

// JavaPullOptions describe a Java lite pull consumer. It commits only when told to.
type JavaPullOptions struct {
	JavaConsumerOptions
	Assign []JavaQueue // instead of Subscriptions
}

// JavaPull is Java's DefaultLitePullConsumer.
type JavaPull struct{ JavaClient }

// NewPull starts a lite pull consumer.
func (j *Java) NewPull(ctx context.Context, opts JavaPullOptions) (JavaPull, error) {
	c, err := open(ctx, j, "PullConsumers.Start", opts, nil)
	return JavaPull{c}, err
}

// Poll returns the next messages, or none once wait has passed.
func (c JavaPull) Poll(ctx context.Context, wait time.Duration) ([]JavaReceived, error) {
	return Call[[]JavaReceived](ctx, c.java, "PullConsumers.Poll", struct {
		JavaClient
		Wait time.Duration
	}{c.JavaClient, wait})
}

// Commit marks all that was polled as done. Java stores the offsets within a second, or on Close.
func (c JavaPull) Commit(ctx context.Context) error {
	_, err := Call[None](ctx, c.java, "PullConsumers.Commit", c.JavaClient)
	return err
}

// Seek moves an assigned queue to an offset.
func (c JavaPull) Seek(ctx context.Context, q JavaQueue, offset int64) error {
	_, err := Call[None](ctx, c.java, "PullConsumers.Seek", struct {
		JavaClient
		Queue  JavaQueue
		Offset int64
	}{c.JavaClient, q, offset})
	return err
}

// JavaRead says what ReadAll reads.
type JavaRead struct {
	JavaConfig
	Topic      string
	OmitBodies bool
}

// ReadAll returns what is visible in a topic now, by queue and then by offset. It commits nothing.
// A broker shows a message a moment after it has acknowledged it.
func (j *Java) ReadAll(ctx context.Context, read JavaRead) ([]JavaReceived, error) {
	return Call[[]JavaReceived](ctx, j, "ReadAll", read)
}
