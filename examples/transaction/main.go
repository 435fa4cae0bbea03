// Transaction moves money between two banks. The second hears of a transfer exactly if the first has debited it:
// one transfer commits, one rolls back, and one is unknown until the broker checks.
//
// It starts the mock broker, unless NAMESRV_ADDR names a cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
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
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	var cfg rocketmq.Config           // the zero Config reads NAMESRV_ADDR
	advance := func(time.Duration) {} // a real cluster takes its time
	if os.Getenv("NAMESRV_ADDR") == "" {
		mock, err := mockbroker.Start(mockbroker.Options{})
		if err != nil {
			return err
		}
		defer mock.Close()
		cfg, advance = mock.Config(), mock.Advance
	}
	topic := fmt.Sprint("example-transaction-", time.Now().UnixMilli()) // new on each run
	adm, err := admin.New(cfg)
	if err != nil {
		return err
	}
	defer adm.Close(context.WithoutCancel(ctx))
	if err := adm.CreateTopic(ctx, topic, admin.TopicOptions{QueuesPerBroker: 4}); err != nil {
		return err
	}

	alice := &account{balance: 100, transfers: map[string]producer.TxState{}}
	p, err := producer.New(cfg, producer.Options{
		Group:  topic + "-senders", // any producer of the group may be asked to check
		Topics: []string{topic},
		CheckTransaction: func(_ context.Context, m *rocketmq.Received) (producer.TxState, error) {
			state := alice.settle(m.Keys[0])
			fmt.Printf("%s: the broker checks, and the answer is %v\n", m.Keys[0], state)
			return state, nil
		},
	})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))

	for i, amount := range []int{30, 500, 20} {
		id := fmt.Sprint("transfer-", i+1)
		msg := &rocketmq.Message{Topic: topic, Keys: []string{id}, Body: []byte(strconv.Itoa(amount))}
		// The broker holds the message out of sight while the function runs.
		_, err := p.SendTransaction(ctx, msg, func(context.Context, producer.Result) (producer.TxState, error) {
			if err := alice.debit(id, amount); err != nil {
				return producer.TxRollback, err
			}
			if id == "transfer-3" { // debited, but suppose that the database's answer was lost
				return producer.TxUnknown, errors.New("the connection broke during COMMIT")
			}
			return producer.TxCommit, nil
		})
		var txErr *producer.TxError
		switch {
		case err == nil:
			fmt.Printf("%s of %d: commit\n", id, amount)
		case errors.As(err, &txErr):
			fmt.Printf("%s of %d: %v, because %v\n", id, amount, txErr.State, txErr.Err)
		default:
			return err // the function has not run
		}
	}
	fmt.Println("waiting for the check, which a real broker makes within about a minute")
	advance(time.Minute)

	credits, err := receive(ctx, cfg, topic, 2)
	if err != nil {
		return err
	}
	if want := map[string]string{"transfer-1": "30", "transfer-3": "20"}; !maps.Equal(credits, want) {
		return fmt.Errorf("the other bank credited %v, want %v", credits, want)
	}
	return nil
}

// receive is the other bank. It returns the first n amounts by transfer id, so a repeat counts once.
func receive(ctx context.Context, cfg rocketmq.Config, topic string, n int) (map[string]string, error) {
	c, err := consumer.NewPull(cfg, consumer.PullOptions{Group: topic + "-receivers", Start: rocketmq.Earliest()})
	if err != nil {
		return nil, err
	}
	defer c.Close(context.WithoutCancel(ctx))
	if err := c.Subscribe(ctx, topic, rocketmq.Filter{}); err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	credits := map[string]string{}
	for len(credits) < n {
		msgs, err := c.Poll(ctx, 10)
		if err != nil {
			return nil, fmt.Errorf("the other bank credited only %v: %w", credits, err)
		}
		for _, m := range msgs {
			fmt.Printf("%s: the other bank credits %s\n", m.Keys[0], m.Body)
			credits[m.Keys[0]] = string(m.Body)
		}
	}
	return credits, nil
}

// An account stands in for a database that every producer of the group shares. Each method is one transaction.
// For a SQL database, the module sqltx does this.
type account struct {
	mu        sync.Mutex
	balance   int
	transfers map[string]producer.TxState
}

// debit records the transfer together with the new balance.
func (a *account) debit(id string, amount int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, settled := a.transfers[id]; settled {
		return errors.New("it is settled already")
	}
	if amount > a.balance {
		return fmt.Errorf("the balance is %d", a.balance)
	}
	a.balance -= amount
	a.transfers[id] = producer.TxCommit
	return nil
}

// settle answers a check. It records a rollback, so that a debit which is merely slow cannot go through afterwards.
func (a *account) settle(id string) producer.TxState {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, settled := a.transfers[id]; !settled {
		a.transfers[id] = producer.TxRollback
	}
	return a.transfers[id]
}
