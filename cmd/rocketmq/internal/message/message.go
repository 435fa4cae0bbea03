// Package message has the forms in which the commands show a message. Its JSON form is also what send reads.
package message

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/when"
)

// A Record is a message in JSON.
type Record struct {
	// These say where and when a broker stored it. Sending ignores them.
	Topic    string    `json:"topic"`
	Broker   string    `json:"broker"`
	Queue    int       `json:"queue"`
	Offset   int64     `json:"offset"`
	ID       string    `json:"id"`
	OffsetID string    `json:"offset_id"`
	Attempt  int       `json:"attempt"`
	BornAt   time.Time `json:"born_at"`
	BornHost string    `json:"born_host"`
	StoredAt time.Time `json:"stored_at"`

	Tag         string            `json:"tag,omitempty"`
	Keys        []string          `json:"keys,omitempty"`
	ShardingKey string            `json:"sharding_key,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	Flag        int32             `json:"flag,omitempty"`
	// Inexact says that the tag, a key or a property has bytes that are not UTF-8, which JSON cannot hold.
	Inexact bool `json:"inexact,omitempty"`

	// Body is set if the body is UTF-8, and BodyBase64 if it is not.
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
}

// NewRecord returns the JSON form of m.
func NewRecord(m *rocketmq.Received) Record {
	r := Record{
		Topic: m.Topic, Broker: m.Queue.Broker, Queue: m.Queue.ID, Offset: m.Offset, ID: m.ID, OffsetID: m.OffsetID(),
		Attempt: m.Attempt, BornAt: m.BornAt, BornHost: m.BornHost.String(), StoredAt: m.StoredAt,
		Tag: m.Tag, Keys: m.Keys, ShardingKey: m.ShardingKey, Properties: m.Properties, Flag: m.Flag,
		Inexact: !utf8.ValidString(string(m.System)),
	}
	if utf8.Valid(m.Body) {
		r.Body = string(m.Body)
	} else {
		r.BodyBase64 = m.Body
	}
	return r
}

// Message returns what to send for r. It has no topic.
func (r *Record) Message() (*rocketmq.Message, error) {
	m := &rocketmq.Message{Tag: r.Tag, Keys: r.Keys, ShardingKey: r.ShardingKey, Properties: r.Properties, Flag: r.Flag, Body: r.BodyBase64}
	switch {
	case r.Inexact:
		return nil, errors.New(`it is marked "inexact", because the original's tag, keys or properties are not UTF-8`)
	case r.Body != "" && len(r.BodyBase64) > 0:
		return nil, errors.New(`it has both "body" and "body_base64"`)
	case r.Body != "":
		m.Body = []byte(r.Body)
	case len(r.BodyBase64) == 0:
		return nil, errors.New(`it has neither "body" nor "body_base64"`)
	}
	return m, nil
}

// Place returns a position in a queue, such as broker-a/3@120.
func Place(q rocketmq.Queue, offset int64) string {
	return fmt.Sprintf("%s/%d@%d", q.Broker, q.ID, offset)
}

// Properties returns each of the user's properties as name=value, sorted by name.
func Properties(m *rocketmq.Received) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		pairs = append(pairs, name+"="+m.Properties[name])
	}
	return pairs
}

// Line returns m for people: its time, place and id, any labels in brackets, and its body. It is not yet escaped.
func Line(m *rocketmq.Received) string {
	var labels []string
	if m.Tag != "" {
		labels = append(labels, "tag="+m.Tag)
	}
	if len(m.Keys) > 0 {
		labels = append(labels, "keys="+strings.Join(m.Keys, ","))
	}
	if m.ShardingKey != "" {
		labels = append(labels, "sharding-key="+m.ShardingKey)
	}
	labels = append(labels, Properties(m)...)
	parts := []string{when.FormatMillis(m.StoredAt), Place(m.Queue, m.Offset), m.ID}
	if len(labels) > 0 {
		parts = append(parts, "["+strings.Join(labels, " ")+"]")
	}
	return strings.Join(append(parts, string(m.Body)), "  ")
}
