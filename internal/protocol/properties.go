package protocol

import (
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/deadletter"
)

// Names of the properties that clients and brokers act on.
const (
	PropID            = "UNIQ_KEY"
	PropTag           = "TAGS"
	PropKeys          = "KEYS"
	PropWait          = "WAIT"
	PropShardingKey   = "__SHARDINGKEY"
	PropGoShardingKey = "SHARDING_KEY" // the official Go client's
	PropCodec         = "__BODY_CODEC" // this library's mark on a Snappy body

	PropDelayLevel  = "DELAY"
	PropDeliverAt   = "TIMER_DELIVER_MS"
	PropDelayMillis = "TIMER_DELAY_MS"
	PropDelaySecs   = "TIMER_DELAY_SEC"
	PropRealTopic   = "REAL_TOPIC"
	PropRealQueue   = "REAL_QID"

	PropHalf          = "TRAN_MSG"
	PropProducerGroup = "PGROUP"
	PropCheckAfter    = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropCheckTimes    = "TRANSACTION_CHECK_TIMES"

	PropRetryTopic = "RETRY_TOPIC"
	PropOriginID   = "ORIGIN_MESSAGE_ID"
	PropReason     = deadletter.ReasonProperty // this library's, on a dead letter

	PropCorrelationID = "CORRELATION_ID"
	PropReplyTo       = "REPLY_TO_CLIENT"
	PropTTL           = "TTL"
	PropMessageType   = "MSG_TYPE"

	PropCluster = "CLUSTER"
	PropRegion  = "MSG_REGION"
	PropTraceOn = "TRACE_ON"

	// PropMultiDispatch is the one name with meaning to brokers that a user may set.
	PropMultiDispatch = "INNER_MULTI_DISPATCH"
)

// MaxPropertiesBytes is the most that a stored message can hold, the broker's additions included.
const MaxPropertiesBytes = 1<<15 - 1

// IsReserved reports whether name is a property of RocketMQ's rather than the user's.
func IsReserved(name string) bool {
	switch name {
	case PropID, PropTag, PropKeys, PropWait, PropShardingKey, PropGoShardingKey, PropCodec,
		PropDelayLevel, PropDeliverAt, PropDelayMillis, PropDelaySecs, PropRealTopic, PropRealQueue,
		PropHalf, PropProducerGroup, PropCheckAfter, PropCheckTimes, PropRetryTopic, PropOriginID, PropReason,
		PropCorrelationID, PropReplyTo, PropTTL, PropMessageType, PropCluster, PropRegion, PropTraceOn,
		"MIN_OFFSET", "MAX_OFFSET", "BUYER_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG",
		"RECONSUME_TIME", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "INSTANCE_ID", "ARRIVE_TIME", "PUSH_REPLY_TIME",
		"INNER_MULTI_QUEUE_OFFSET", "INNER_NUM", "INNER_BASE", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME",
		"TRAN_PREPARED_QUEUE_OFFSET", "__transactionId__", "DUP_INFO", "EXTEND_UNIQ_INFO",
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_OUT_MS", "TIMER_DEL_UNIQKEY", "TIMER_DELAY_LEVEL",
		"__BORNHOST", "BORN_TIMESTAMP", "DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID", "__CRC32#":
		return true
	}
	return strings.HasPrefix(name, "__RMQ.TRANSIENT.")
}

// AppendProperty appends one pair, unless its value is empty. Neither part may hold a separator.
func AppendProperty(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return append(append(append(append(dst, name...), 1), value...), 2)
}

// Properties yields the pairs of a property text, without those that a broker would drop.
func Properties(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for text != "" {
			var pair string
			pair, text = cutAt(text, 2)
			if name, value := cutAt(pair, 1); name != "" && value != "" && !yield(name, value) {
				return
			}
		}
	}
}

// AppendMessageProperties appends m's tag, keys, sharding key and user properties, and refuses any that would not
// come back as they went in.
func AppendMessageProperties(dst []byte, m *rocketmq.Message) ([]byte, error) {
	if err := checkText("Tag", m.Tag); err != nil {
		return dst, err
	}
	if err := checkText("ShardingKey", m.ShardingKey); err != nil {
		return dst, err
	}
	dst = AppendProperty(AppendProperty(dst, PropTag, m.Tag), PropShardingKey, m.ShardingKey)

	if len(m.Keys) > 0 {
		dst = append(dst, PropKeys+"\x01"...)
		for i, key := range m.Keys {
			if key == "" || strings.Contains(key, " ") {
				return dst, fmt.Errorf("%w: Keys[%d] %.40q is empty or holds a space, which separates keys", rocketmq.ErrInvalid, i, key)
			}
			if err := checkText("Keys", key); err != nil {
				return dst, err
			}
			dst = append(append(dst, key...), ' ')
		}
		dst[len(dst)-1] = 2
	}

	for name, value := range m.Properties {
		if err := checkUserProperty(name, value); err != nil {
			return dst, err
		}
		dst = AppendProperty(dst, name, value)
	}
	return dst, nil
}

func checkUserProperty(name, value string) error {
	switch {
	case IsReserved(name):
		return fmt.Errorf("%w: Properties[%q] is a name that RocketMQ reserves", rocketmq.ErrInvalid, name)
	case name == "" || value == "":
		return fmt.Errorf("%w: Properties[%.40q] has an empty name or value, which a broker would drop", rocketmq.ErrInvalid, name)
	case !isText(name):
		return checkText("Properties name", name)
	case !isText(value):
		return checkText(fmt.Sprintf("Properties[%.40q]", name), value)
	}
	return nil
}

func checkText(field, s string) error {
	if isText(s) {
		return nil
	}
	return fmt.Errorf("%w: %s %.40q must be UTF-8 without the separator bytes 0x01 and 0x02", rocketmq.ErrInvalid, field, s)
}

func isText(s string) bool {
	return s == "" || strings.IndexByte(s, 1) < 0 && strings.IndexByte(s, 2) < 0 && utf8.ValidString(s)
}

// cutAt is strings.Cut at one byte, which is quicker on short text.
func cutAt(s string, separator byte) (before, after string) {
	i := strings.IndexByte(s, separator)
	if i < 0 {
		return s, ""
	}
	return s[:i], s[i+1:]
}
