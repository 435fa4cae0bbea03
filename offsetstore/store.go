// Package offsetstore holds the places where a consumer can keep its progress.
//
// Most programs never name one: a consumer keeps its offsets on the broker, or in a LocalFile when it broadcasts.
// Implement Store to keep them beside the data that the handler writes.
package offsetstore

import (
	"context"
	"maps"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// A Store keeps the offsets of one consumer. An offset is that of the next message to handle. The methods may be called
// from several goroutines. The consumer does not close its Store.
type Store interface {
	// Load returns the stored offset of q. If it cannot tell whether there is one, it must return an error, and not
	// "not found".
	//
	// The consumer calls it each time that it gets a queue. When it begins to read a topic, it may call it for all the
	// topic's queues, to see whether the group is new. Members that share queues also call it every 30 s and before
	// some calls of Save, to see whether another member has committed.
	Load(ctx context.Context, q rocketmq.Queue) (offset int64, found bool, err error)
	// Save stores these offsets, even if they are lower than the stored ones. It keeps the offsets of other queues.
	Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error
}

// Memory is a Store that lasts as long as the process.
type Memory struct {
	mu      sync.Mutex
	offsets map[rocketmq.Queue]int64
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return new(Memory) }

// Load returns the offset last saved for q.
func (m *Memory) Load(_ context.Context, q rocketmq.Queue) (offset int64, found bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	offset, found = m.offsets[q]
	return offset, found, nil
}

// Save merges offsets into the store.
func (m *Memory) Save(_ context.Context, offsets map[rocketmq.Queue]int64) error {
	if err := checkOffsets(offsets); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.offsets == nil {
		m.offsets = map[rocketmq.Queue]int64{}
	}
	maps.Copy(m.offsets, offsets)
	return nil
}

func checkOffsets(offsets map[rocketmq.Queue]int64) error {
	for q, offset := range offsets {
		if err := protocol.CheckOffset(q, offset); err != nil {
			return err
		}
	}
	return nil
}
