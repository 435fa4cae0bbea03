package chaos

import (
	"context"
	"maps"
	"sync"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/internal/backoff"
	"github.com/rocketmq/rocketmq/offsetstore"
)

// A bug is planted in the run's own clients, to show that the checker notices.
type bug uint8

const (
	noBug               bug = iota
	commitEarly             // offsets are stored ahead of the handlers
	commitRolledBack        // a check commits whatever it is asked about
	unknownAsNotStored      // a send that may be stored is reported as not stored
	reverseBatches          // a batch is sent back to front
	orderlyAsConcurrent     // the orderly group runs handlers side by side
	stayPaused              // a consumer pauses at its first error, for good
	waitBehindBacklog       // the calls of all topics share one mutex
	waitForAllBrokers       // each call waits for an answer from every broker
	trustOwnCommits         // an offset that was stored once is taken to be there still
	ignoreKeys              // each message has a key of its own
	ignoreOrderKey          // a queue's messages all have one key
	ackFailures             // a POP consumer acknowledges a message whose handler has failed
)

// plantBug changes the options or the subscription of a push consumer, if the run's bug is one of a consumer. pause pauses that consumer.
func (r reader) plantBug(opts *consumer.PushOptions, s *consumer.Subscription, pause func()) error {
	switch r.Bug {
	case commitEarly:
		remote, err := offsetstore.NewRemoteBroker(r.cfg, opts.Group) // closed with the process
		if err != nil {
			return err
		}
		opts.Offsets = hastyStore{remote}
	case trustOwnCommits:
		remote, err := offsetstore.NewRemoteBroker(r.cfg, opts.Group) // closed with the process
		if err != nil {
			return err
		}
		opts.Offsets = &trustingStore{Store: remote, saved: map[rocketmq.Queue]int64{}}
	case orderlyAsConcurrent:
		opts.Orderly = false
	case ignoreKeys:
		s.OrderKey = func(msg *rocketmq.Received) string { return msg.ID }
	case ignoreOrderKey:
		s.OrderKey = nil
	case stayPaused:
		opts.OnError = func(error) { pause() }
	case waitBehindBacklog:
		opts.Interceptors = []consumer.Interceptor{oneCallAtATime()}
	case waitForAllBrokers:
		remote, err := offsetstore.NewRemoteBroker(r.cfg, opts.Group) // closed with the process
		if err != nil {
			return err
		}
		opts.Interceptors = []consumer.Interceptor{r.askEveryBroker(remote)}
	}
	return nil
}

// hastyStore is the bug commitEarly.
type hastyStore struct{ offsetstore.Store }

func (s hastyStore) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	ahead := map[rocketmq.Queue]int64{}
	for q, offset := range offsets {
		ahead[q] = offset + 1000
	}
	return s.Store.Save(ctx, ahead)
}

// trustingStore is the bug trustOwnCommits.
type trustingStore struct {
	offsetstore.Store
	mu    sync.Mutex
	saved map[rocketmq.Queue]int64
}

func (s *trustingStore) Save(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	changed := maps.Clone(offsets)
	s.mu.Lock()
	maps.DeleteFunc(changed, func(q rocketmq.Queue, offset int64) bool { return s.saved[q] == offset })
	maps.Copy(s.saved, changed)
	s.mu.Unlock()
	return s.Store.Save(ctx, changed)
}

// hideFailures is the bug ackFailures.
func hideFailures(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
	_ = next(ctx)
	return nil
}

// oneCallAtATime is the bug waitBehindBacklog.
func oneCallAtATime() consumer.Interceptor {
	var mu sync.Mutex
	return func(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
		mu.Lock()
		defer mu.Unlock()
		return next(ctx)
	}
}

// askEveryBroker is the bug waitForAllBrokers. The consumer recovers as soon as the brokers do.
func (r reader) askEveryBroker(remote offsetstore.Store) consumer.Interceptor {
	answers := func(ctx context.Context, broker string) bool {
		_, _, err := remote.Load(ctx, rocketmq.Queue{Topic: r.group.topic(), Broker: broker})
		return err == nil
	}
	return func(ctx context.Context, _ *consumer.Delivery, next func(context.Context) error) error {
		for _, broker := range r.Brokers {
			for !answers(ctx, broker) {
				if err := backoff.Sleep(ctx, lookGap); err != nil {
					return err
				}
			}
		}
		return next(ctx)
	}
}
