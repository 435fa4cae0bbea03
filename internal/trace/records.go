package trace

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

const defaultRegion = "DefaultRegion"

// Kind is RocketMQ's message type.
type Kind int

// The kinds that both lines' tools can read. 5.x has one for ordered messages too, on which 4.9's reader fails.
const (
	Normal Kind = iota
	Half
	committed
	Delayed
)

// Send is a finished send. Group and Topic have no namespace.
type Send struct {
	Group, Topic, ID, OffsetID, Tag string
	Keys                            []string
	BrokerAddr                      string
	BodyBytes                       int
	Start                           time.Time
	Cost                            time.Duration
	Kind                            Kind
	Region                          string
	Success                         bool
}

// End is a transaction's decision, as it was sent to the broker.
type End struct {
	Group, Topic, ID, Tag string
	Keys                  []string
	BrokerAddr, Region    string
	TransactionID         string // ID, if empty
	Decision              int32  // protocol.FlagTxCommit, protocol.FlagTxRollback, or 0 for unknown
	FromCheck             bool
}

// Recall is a recall that a broker has answered.
type Recall struct {
	Group, Topic, ID, Region string
	Success                  bool
}

// A record is one entry of a trace message, and what it is to be found by.
type record struct {
	fields []string
	id     string
	keys   []string
}

func (s *Send) record() record {
	return record{id: s.ID, keys: s.Keys, fields: []string{
		"Pub", millis(s.Start), cmp.Or(s.Region, defaultRegion), s.Group, s.Topic, s.ID, s.Tag, strings.Join(s.Keys, " "),
		s.BrokerAddr, strconv.Itoa(s.BodyBytes), cost(s.Cost), strconv.Itoa(int(s.Kind)), s.OffsetID, strconv.FormatBool(s.Success),
	}}
}

func (e *End) record(now time.Time) record {
	state := "UNKNOW"
	switch e.Decision {
	case protocol.FlagTxCommit:
		state = "COMMIT_MESSAGE"
	case protocol.FlagTxRollback:
		state = "ROLLBACK_MESSAGE"
	}
	return record{id: e.ID, keys: e.Keys, fields: []string{
		"EndTransaction", millis(now), cmp.Or(e.Region, defaultRegion), e.Group, e.Topic, e.ID, e.Tag, strings.Join(e.Keys, " "),
		e.BrokerAddr, strconv.Itoa(int(committed)), cmp.Or(e.TransactionID, e.ID), state, strconv.FormatBool(e.FromCheck),
	}}
}

func (r *Recall) record(now time.Time) record {
	return record{id: r.ID, fields: []string{
		"Recall", millis(now), cmp.Or(r.Region, defaultRegion), r.Group, r.Topic, r.ID, strconv.FormatBool(r.Success),
	}}
}

// A delivery is one message in one call of a handler. It is a copy, since the handler may change the message.
type delivery struct {
	group, call, id, region string
	keys                    []string
	retries                 int
	index                   int // in the call
}

func newDelivery(group, call string, m *rocketmq.Received) delivery {
	return delivery{
		group: group, call: call, id: m.ID, region: m.System.Get(protocol.PropRegion),
		keys: append([]string(nil), m.Keys...), retries: m.Attempt - 1,
	}
}

func (d *delivery) before(now time.Time) record {
	return record{id: d.id, keys: d.keys, fields: []string{
		"SubBefore", millis(now), cmp.Or(d.region, defaultRegion), d.group, d.call, d.id, strconv.Itoa(d.retries), strings.Join(d.keys, " "),
	}}
}

// An outcome is Java's ConsumeReturnType.
type outcome int

const (
	succeeded outcome = 0
	timedOut  outcome = 1
	panicked  outcome = 2
	failed    outcome = 4
)

func (d *delivery) after(now time.Time, spent time.Duration, how outcome) record {
	return record{id: d.id, keys: d.keys, fields: []string{
		"SubAfter", d.call, d.id, cost(spent), strconv.FormatBool(how == succeeded), strings.Join(d.keys, " "),
		strconv.Itoa(int(how)), millis(now), d.group,
	}}
}

// appendTo encodes r. An empty field is "null" as in Java, whose reader fails on one at the end.
func (r record) appendTo(dst []byte) []byte {
	for _, field := range r.fields {
		dst = append(append(dst, plain(cmp.Or(field, "null"))...), 1)
	}
	dst[len(dst)-1] = 2
	return dst
}

// plain replaces the two separators, for which the format has no escape.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r == 1 || r == 2 {
			return '\ufffd'
		}
		return r
	}, text)
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

// cost is read as a 32-bit number.
func cost(d time.Duration) string { return strconv.FormatInt(min(d.Milliseconds(), 1<<31-1), 10) }
