package rocketmq

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq/internal/deadletter"
)

// A Message is what a producer sends. The library never changes one. It needs a Topic and a Body.
//
// Its text must be UTF-8 without the bytes 0x01 and 0x02, which RocketMQ uses as separators.
type Message struct {
	// Topic is where the message goes.
	Topic string
	// Tag is a label that the filter [Tags] can match.
	Tag string
	// Keys are texts by which you can find the message later. A key is not empty, and has no space.
	Keys []string
	// Body must not be empty.
	Body []byte
	// Properties are names and values of your own, which the filter [SQL] can read. A name or a value must not be
	// empty, and a name must not be one that RocketMQ reserves.
	Properties map[string]string

	// ShardingKey sends all messages with the same key to the same queue, in order. A Target, or your own Selector in the
	// producer, chooses the queue instead. A message cannot have both a ShardingKey and a delay.
	ShardingKey string
	// Target is the queue to send to. You may leave its Topic empty. By default, the producer chooses the queue.
	Target Queue

	// DelayLevel delays the message by one of the broker's fixed times; see [DelayLevelFor]. The levels go from 1 to
	// 18, or to the last of Config.DelayLevels. Zero is no delay.
	DelayLevel int
	// DeliverAt delays the message until that time, and is exact to the second. It needs a 5.x broker. With a 4.x
	// broker, the send gives ErrUnsupported. By default, a broker refuses a delay of more than 3 days. A message cannot
	// have both DeliverAt and a DelayLevel.
	DeliverAt time.Time

	// Flag is a number of your own. RocketMQ only carries it.
	Flag int32
	// NoWaitStore lets the broker answer before the message is on its disk or on its replica. By default, the broker waits
	// for those if it has SYNC_FLUSH or replicates synchronously.
	NoWaitStore bool
}

// A Received is a message that was read from a broker. You may keep it, unless the consumer has ReuseMessages. If you
// keep it or its Body, the other messages of the same pull may stay in memory too.
//
// You can send its Message again as it is. That Message has no Target and no delay, and nothing of a transaction or a
// retry.
type Received struct {
	Message
	// ID is the id that the producer gave the message. It is the same in every retry.
	ID string
	// Queue is the queue that the message was read from. For a retry that came back through a retry topic, it is a queue
	// of that topic.
	Queue Queue
	// Offset is the message's number in Queue. LogOffset is its place in the broker's commit log.
	Offset, LogOffset int64
	// Attempt is 1 on the first delivery. In a message that was read from a dead-letter topic, it is one more than the
	// attempts that were made. A consumer's OnDeadLetter sees the number of the last attempt.
	Attempt int
	// BornAt is when the producer sent the message, and StoredAt is when the broker stored it.
	BornAt, StoredAt time.Time
	// BornHost is the sender's address, and StoreHost is the broker's. The sender of a retry can be a consumer.
	BornHost, StoreHost netip.AddrPort
	// System has all properties of the stored message, also RocketMQ's own.
	System SystemProperties
}

// OffsetID returns the broker's id for this stored copy. It is made of the broker's address and the LogOffset.
func (r *Received) OffsetID() string {
	id := binary.BigEndian.AppendUint32(r.StoreHost.Addr().AsSlice(), uint32(r.StoreHost.Port()))
	return fmt.Sprintf("%X", binary.BigEndian.AppendUint64(id, uint64(r.LogOffset)))
}

// DeadLetterReason returns the handler's last error, if this library made the message a dead letter. The text is cut to
// 1 KiB. It is empty for any other message. It is also empty if no broker would take the dead letter together with its
// reason.
func (r *Received) DeadLetterReason() string {
	isDeadLetter := strings.HasPrefix(r.Topic, deadletter.TopicPrefix) // or a retry of one
	if strings.HasPrefix(r.Queue.Topic, deadletter.TopicPrefix) {
		// A broker sets WAIT when it makes a dead letter of a send-back. It then keeps all properties, so the reason
		// is an older one, or the producer's.
		isDeadLetter = r.System.Get("WAIT") != "false"
	}
	if !isDeadLetter {
		return ""
	}
	return r.System.Get(deadletter.ReasonProperty)
}

// SystemProperties is the raw text of all of a stored message's properties, RocketMQ's own among them.
type SystemProperties string

// Get returns the property with that name, such as "ORIGIN_MESSAGE_ID", or "" if there is none.
func (s SystemProperties) Get(name string) (value string) {
	for pair := range strings.SplitSeq(string(s), "\x02") {
		if n, v, _ := strings.Cut(pair, "\x01"); n == name && v != "" {
			value = v
		}
	}
	return value
}

// A Queue is one ordered part of a topic, on one broker.
type Queue struct {
	Topic, Broker string
	ID            int
}

// String returns topic/broker/id.
func (q Queue) String() string { return fmt.Sprintf("%s/%s/%d", q.Topic, q.Broker, q.ID) }
