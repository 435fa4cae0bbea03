package pop

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq/consumer/internal/task"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// lookalikes keeps the changes of two messages apart, if the default engine could take one for the other.
//
// That engine names a checkpoint by its queue's id, its offset and its millisecond, with no separators. So offset 10 of
// queue 1 looks like offset 0 of queue 11. If both are changed in one millisecond, the second checkpoint replaces the first.
//
// The zero value is ready, and it is safe for concurrent use.
type lookalikes struct {
	mu sync.Mutex
	// inUse has the names of the changes that are under way or have just ended. A channel is closed when its name is free.
	inUse map[string]chan struct{}
}

// awaitTurn waits until the message may be changed. The caller calls done when its request has ended.
func (l *lookalikes) awaitTurn(ctx context.Context, r protocol.Receipt) (done func(), err error) {
	name := fmt.Sprintf("%d%d%d", r.Marker, r.QueueID, r.Offset)
	for {
		freed, isTaken := l.take(name)
		if isTaken {
			return func() { time.AfterFunc(brokerClockStep, func() { l.free(name) }) }, nil
		}
		if err := task.AwaitClosed(ctx, freed); err != nil {
			return nil, err
		}
	}
}

// take takes a name, unless it is in use.
func (l *lookalikes) take(name string) (freed <-chan struct{}, isTaken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if freed, isInUse := l.inUse[name]; isInUse {
		return freed, false
	}
	if l.inUse == nil {
		l.inUse = map[string]chan struct{}{}
	}
	l.inUse[name] = make(chan struct{})
	return nil, true
}

func (l *lookalikes) free(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.inUse[name])
	delete(l.inUse, name)
}
