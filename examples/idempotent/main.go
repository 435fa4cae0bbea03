// Idempotent sends JSON, and handles it so that a duplicate does no harm.
//
// It starts the mock broker, unless NAMESRV_ADDR names a cluster.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

// A deposit has an id of its own. Received.ID would not do: it is new each time that an application sends again.
type deposit struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var cfg rocketmq.Config // the zero Config reads NAMESRV_ADDR
	if os.Getenv("NAMESRV_ADDR") == "" {
		mock, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer mock.Close()
		cfg = mock.Config()
	}
	topic := fmt.Sprint("example-idempotent-", time.Now().UnixMilli()) // new on each run

	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))
	// The first goes twice, as when its sender crashed before it could note that it was sent.
	deposits := []deposit{{"deposit-1", 2500}, {"deposit-2", 1000}, {"deposit-1", 2500}}
	for _, d := range deposits {
		body, err := json.Marshal(d)
		if err != nil {
			return err
		}
		// A key lets an operator find the message. The broker does not drop duplicates by it.
		if _, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Keys: []string{d.ID}, Body: body}); err != nil {
			return err
		}
		fmt.Printf("sent %s\n", body)
	}

	c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: topic + "-ledger", Start: rocketmq.Earliest()})
	if err != nil {
		return err
	}
	defer c.Close(context.WithoutCancel(ctx))
	books := &ledger{applied: map[string]bool{}}
	handled := make(chan struct{}, len(deposits))
	handle := func(_ context.Context, m *rocketmq.Received) error {
		var d deposit
		if err := json.Unmarshal(m.Body, &d); err != nil {
			return &consumer.Failure{Err: err, DeadLetter: true} // it would be no better on a retry
		}
		if books.apply(d) {
			fmt.Println(d.ID, "is applied")
		} else {
			fmt.Println(d.ID, "is a duplicate, and ignored")
		}
		handled <- struct{}{}
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: handle}); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}

	for range deposits {
		select {
		case <-handled:
		case <-ctx.Done():
			return fmt.Errorf("a deposit did not arrive: %w", ctx.Err())
		}
	}
	if err := c.Close(ctx); err != nil { // no handler runs after this
		return err
	}
	if books.cents != 3500 {
		return fmt.Errorf("the balance is %d cents, want 3500", books.cents)
	}
	fmt.Println("the balance is", books.cents, "cents")
	return nil
}

// A ledger stands in for a database. For a SQL database, the module sqltx ignores the repeats that have one message id.
type ledger struct {
	mu      sync.Mutex
	applied map[string]bool
	cents   int64
}

// apply reports whether d is new. Noting its id and changing the balance must be one transaction: in SQL, an INSERT
// into a table with the id as its primary key, and the UPDATE only if that added a row.
func (l *ledger) apply(d deposit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.applied[d.ID] {
		return false
	}
	l.applied[d.ID] = true
	l.cents += d.Cents
	return true
}
