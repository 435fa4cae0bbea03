package store

import (
	"bytes"

	"github.com/rocketmq/rocketmq/internal/protocol"
)

func decode(raw []byte) (r protocol.Record, err error) {
	_, err = r.Decode(raw)
	return r, err
}

// QueueOf returns the queue that a record belongs to.
func QueueOf(r *protocol.Record) Queue { return Queue{string(r.Topic), int(r.QueueID)} }

// Property returns the last value that a record has for a name, or "".
func Property(r *protocol.Record, name string) string {
	var found []byte
	for pair := range bytes.SplitSeq(r.Properties, []byte{2}) {
		if n := len(name); len(pair) > n+1 && pair[n] == 1 && string(pair[:n]) == name {
			found = pair[n+1:]
		}
	}
	return string(found)
}
