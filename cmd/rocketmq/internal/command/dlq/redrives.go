package dlq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

// pageSize is how many retries are in memory at once.
const pageSize = 256

// redrives says which dead letters have been redriven.
//
// Nothing is recorded for that. A redrive stores a copy with the same id in the group's retry topic, on the letter's own
// broker. So a letter has been redriven if such a copy lies after it in that broker's log. That holds whoever made the
// redrive, on whichever host, and also if its answer was lost. The copy is younger than the letter, so it expires later.
type redrives struct {
	// lastCopy has the log offset of the newest copy of each selected message, or -1.
	lastCopy map[idOn]int64
	// unknown has the brokers whose retry topic could not be read.
	unknown map[string]error
}

// An idOn is a message id on one broker.
type idOn struct{ broker, id string }

// A state is what is known of one letter.
type state string

const (
	notRedriven state = "no"
	redriven    state = "yes"
	unknown     state = "unknown"
)

func (r *redrives) stateOf(p place, id string) state {
	switch {
	case r.lastCopy[idOn{p.broker, id}] > p.logOffset:
		return redriven
	case r.unknown[p.broker] != nil:
		return unknown
	default:
		return notRedriven
	}
}

// err says why the state of some letters is unknown, or is nil.
func (r *redrives) err() (err error) {
	for _, broker := range slices.Sorted(maps.Keys(r.unknown)) {
		err = errors.Join(err, fmt.Errorf("cannot tell which letters on %s have been redriven: %w", broker, r.unknown[broker]))
	}
	return err
}

func (r *redrives) noteCopy(m *rocketmq.Received) {
	key := idOn{m.Queue.Broker, m.ID}
	if last, isSelected := r.lastCopy[key]; isSelected && m.LogOffset > last {
		r.lastCopy[key] = m.LogOffset
	}
}

func findRedrives(ctx context.Context, client *admin.Client, group string, letters map[place]letter) *redrives {
	r := &redrives{lastCopy: map[idOn]int64{}, unknown: map[string]error{}}
	oldest := map[string]time.Time{} // by broker
	for p, l := range letters {
		r.lastCopy[idOn{p.broker, l.id}] = -1
		if at, found := oldest[p.broker]; !found || l.storedAt.Before(at) {
			oldest[p.broker] = l.storedAt
		}
	}
	topic := "%RETRY%" + group
	for broker, since := range oldest {
		err := r.scan(ctx, client, topic, broker, since)
		if errors.Is(err, rocketmq.ErrDenied) { // with access control, 5.5.1 lets only the group itself read that topic
			err = r.lookUp(ctx, client, topic, broker)
		}
		if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
			r.unknown[broker] = err
		}
	}
	return r
}

// scan reads one broker's retries from a time on.
func (r *redrives) scan(ctx context.Context, client *admin.Client, topic, broker string, since time.Time) error {
	queues, err := client.Queues(ctx, topic)
	for _, q := range queues {
		if q.Broker == broker && err == nil {
			err = r.scanQueue(ctx, client, q, rocketmq.AtTime(since))
		}
	}
	return err
}

func (r *redrives) scanQueue(ctx context.Context, client *admin.Client, q rocketmq.Queue, from rocketmq.Position) error {
	for {
		msgs, next, err := client.Read(ctx, q, from, pageSize)
		for _, m := range msgs {
			r.noteCopy(m)
		}
		var fault *rocketmq.OpError
		isOnlyDamage := errors.As(err, &fault) && fault.Message != nil && next != from
		if !isOnlyDamage && (err != nil || len(msgs) < pageSize) {
			return err
		}
		from = next
	}
}

// lookUp asks the brokers' index for each of one broker's letters.
func (r *redrives) lookUp(ctx context.Context, client *admin.Client, topic, broker string) error {
	var ids []string
	for key := range r.lastCopy {
		if key.broker == broker {
			ids = append(ids, key.id)
		}
	}
	found, err := cli.Each(ids, func(id string) (copies []*rocketmq.Received, _ error) {
		msgs, err := client.FindByID(ctx, topic, id)
		for _, m := range msgs {
			copies = append(copies, &rocketmq.Received{ID: id, Queue: m.Queue, LogOffset: m.LogOffset}) // without the body
		}
		return copies, err
	})
	for _, m := range slices.Concat(found...) {
		r.noteCopy(m)
	}
	return err
}
