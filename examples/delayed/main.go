// Delayed closes an order that is still unpaid when its time is up. Paying for an order recalls its reminder.
//
// It starts the mock broker, unless NAMESRV_ADDR names a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var cfg rocketmq.Config                                     // the zero Config reads NAMESRV_ADDR
	timeToPay, advance := 5*time.Second, func(time.Duration) {} // a real cluster takes its time
	if os.Getenv("NAMESRV_ADDR") == "" {
		mock, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer mock.Close()
		cfg, timeToPay, advance = mock.Config(), 30*time.Minute, mock.Advance
	}
	topic := fmt.Sprint("example-delayed-", time.Now().UnixMilli()) // new on each run

	p, err := producer.New(cfg, producer.Options{})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))
	orders := &orderTable{status: map[string]string{}}
	handles := map[string]string{} // a real shop stores each in its order's row
	for _, id := range []string{"order-1", "order-2"} {
		sent, err := sendReminder(ctx, p, topic, id, timeToPay)
		if err != nil {
			return err
		}
		handles[id] = sent.RecallHandle()
		orders.move(id, "", "unpaid")
		fmt.Printf("%s: placed, with %v to pay\n", id, timeToPay)
	}
	fmt.Println("order-1:", orders.move("order-1", "unpaid", "paid"))
	recalled, err := recallReminder(ctx, p, "order-1", handles["order-1"])
	if err != nil {
		return err
	}
	want := []string{"order-1 paid", "order-2 closed"}
	if recalled {
		want = []string{"order-2 closed"}
	}

	c, err := consumer.NewPush(cfg, consumer.PushOptions{Group: topic + "-closer", Start: rocketmq.Earliest()})
	if err != nil {
		return err
	}
	defer c.Close(context.WithoutCancel(ctx))
	outcomes := make(chan string, 2)
	// A recall saves work, but it can come too late. So the handler still looks at the order.
	closeIfUnpaid := func(_ context.Context, m *rocketmq.Received) error {
		status := orders.move(string(m.Body), "unpaid", "closed")
		fmt.Printf("%s: due after %v, and %s\n", m.Body, m.StoredAt.Sub(m.BornAt).Round(time.Second), status)
		outcomes <- fmt.Sprintf("%s %s", m.Body, status)
		return nil
	}
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: closeIfUnpaid}); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}

	advance(timeToPay)
	var got []string
	for range want {
		select {
		case outcome := <-outcomes:
			got = append(got, outcome)
		case <-ctx.Done():
			return fmt.Errorf("a reminder did not arrive: %w", ctx.Err())
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return c.Close(ctx)
}

// sendReminder sends a message that is delivered after the wait.
func sendReminder(ctx context.Context, p *producer.Producer, topic, order string, wait time.Duration) (producer.Result, error) {
	sent, err := p.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte(order), DeliverAt: time.Now().Add(wait)})
	if errors.Is(err, rocketmq.ErrUnsupported) { // RocketMQ 4.9 has only delay levels, which cannot be recalled
		return p.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte(order), DelayLevel: rocketmq.DelayLevelFor(wait)})
	}
	return sent, err
}

// recallReminder cancels a reminder if that is possible.
func recallReminder(ctx context.Context, p *producer.Producer, order, handle string) (recalled bool, err error) {
	if handle == "" {
		fmt.Printf("%s: its reminder stays, because this broker has no recall\n", order)
		return false, nil
	}
	err = p.Recall(ctx, handle)
	switch {
	case errors.Is(err, producer.ErrTooLate), errors.Is(err, rocketmq.ErrUnsupported):
		fmt.Printf("%s: its reminder stays: %v\n", order, err)
		return false, nil
	case err != nil:
		return false, err
	}
	fmt.Printf("%s: its reminder is recalled\n", order)
	return true, nil
}

// An orderTable stands in for a database.
type orderTable struct {
	mu     sync.Mutex
	status map[string]string
}

// move is UPDATE ... SET status = to WHERE status = from, so a late payment or a repeated reminder changes nothing.
// It returns the order's status afterwards.
func (t *orderTable) move(id, from, to string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.status[id] == from {
		t.status[id] = to
	}
	return t.status[id]
}
