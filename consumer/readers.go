package consumer

import (
	"context"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer/internal/dispatch"
	"github.com/rocketmq/rocketmq/consumer/internal/filter"
	"github.com/rocketmq/rocketmq/consumer/internal/membership"
	"github.com/rocketmq/rocketmq/consumer/internal/offset"
	"github.com/rocketmq/rocketmq/consumer/internal/pop"
	"github.com/rocketmq/rocketmq/consumer/internal/queue"
)

// A reader reads one topic. It is a *queue.Topic, whose methods say what these do, or a poppedTopic.
type reader interface {
	membership.Reader
	Resubscribe(*filter.Filter, *dispatch.Handler)
	Remove()
	AwaitVacated(context.Context) error
	AwaitAllBut(ctx context.Context, held []rocketmq.Queue) error
}

// readers are the two parts that can read a topic.
type readers struct {
	queues *queue.Set
	pops   *pop.Set
}

// add returns the reader of one of the user's topics.
func (rs readers) add(m *mode, r request, start *offset.Start) reader {
	pulled := rs.queues.AddTopic(r.topic, m.queue, start, r.filter, r.handler)
	if !m.pops {
		return pulled
	}
	return poppedTopic{Topic: rs.pops.AddTopic(r.topic, start, pulled.Meter(), r.filter, r.handler), forRetries: pulled}
}

// awaitReading waits until no later message of the topics can be missed.
func (rs readers) awaitReading(ctx context.Context, topics []reader) error {
	var pulled []*queue.Topic
	for _, topic := range topics {
		switch topic := topic.(type) {
		case *queue.Topic:
			pulled = append(pulled, topic)
		case poppedTopic:
			if err := topic.AwaitPopping(ctx); err != nil {
				return err
			}
		}
	}
	return rs.queues.AwaitReading(ctx, pulled)
}

// A poppedTopic is the reader of a Pop's topic.
type poppedTopic struct {
	*pop.Topic
	// forRetries never gets a queue. It leads the messages of the group's retry topic to this topic's handler.
	forRetries *queue.Topic
}

func (t poppedTopic) Resubscribe(f *filter.Filter, h *dispatch.Handler) {
	t.Topic.Resubscribe(f, h)
	t.forRetries.Resubscribe(f, h) // last, because it has the dispatcher ask for the handler again
}

func (t poppedTopic) Remove() { t.forRetries.Remove() }

func (t poppedTopic) AwaitAllBut(ctx context.Context, _ []rocketmq.Queue) error {
	return t.AwaitAllButRunning(ctx)
}
