// Example moves money from Alice to Bob. Their banks are two SQLite files, and the mock broker carries the messages.
// One transfer is refused, the broker loses the commit of another, and each message is delivered twice. Still, Bob
// gets exactly what Alice has paid.
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

const (
	topic         = "transfers"
	producerGroup = "bank-a"
	consumerGroup = "bank-b"
)

// A transfer is the body of a message.
type transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int    `json:"amount"`
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "sqltx-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bankA, err := openBank(ctx, filepath.Join(dir, "a.db"), "Alice", 100)
	if err != nil {
		return err
	}
	defer bankA.db.Close()
	bankB, err := openBank(ctx, filepath.Join(dir, "b.db"), "Bob", 0)
	if err != nil {
		return err
	}
	defer bankB.db.Close()

	mock, err := mockbroker.Start(mockbroker.Options{})
	if err != nil {
		return err
	}
	defer mock.Close()
	if err := mock.CreateTopic(topic, 1); err != nil {
		return err
	}

	if err := sendTransfers(ctx, out, mock, bankA); err != nil {
		return err
	}
	if err := receiveTransfers(ctx, out, mock, bankB); err != nil {
		return err
	}

	alice, aliceErr := bankA.balance(ctx, "Alice")
	bob, bobErr := bankB.balance(ctx, "Bob")
	if err := errors.Join(aliceErr, bobErr); err != nil {
		return err
	}
	fmt.Fprintf(out, "Alice has %d, and Bob has %d\n", alice, bob)
	if alice != 50 || bob != 50 {
		return errors.New("each should have 50")
	}
	return nil
}

// sendTransfers is the service of Alice's bank.
func sendTransfers(ctx context.Context, out io.Writer, mock *mockbroker.Cluster, b bank) error {
	p, err := producer.New(mock.Config(), producer.Options{
		Group:            producerGroup,
		Topics:           []string{topic},
		CheckTransaction: b.log.Check,
		OnError:          func(err error) { fmt.Fprintln(out, "OnError:", err) },
	})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))

	// The third decision is lost, as if the sender had crashed just after its database committed.
	mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.EndTransaction, Skip: 2, Times: 1, Effect: mockbroker.Fail})

	for _, amount := range []int{30, 500, 20} {
		t := transfer{From: "Alice", To: "Bob", Amount: amount}
		body, err := json.Marshal(t)
		if err != nil {
			return err
		}
		_, err = b.log.Send(ctx, p, &rocketmq.Message{Topic: topic, Body: body}, func(ctx context.Context, tx *sql.Tx) error {
			return debit(ctx, tx, t)
		})
		switch {
		case err == nil:
			fmt.Fprintf(out, "Alice pays %d\n", amount)
		case errors.Is(err, errTooPoor):
			fmt.Fprintf(out, "Alice cannot pay %d, so no message is delivered\n", amount)
		default:
			return err
		}
	}

	// A real broker checks within a minute. The mock's clock can be moved.
	for len(mock.Undecided(topic)) > 0 && ctx.Err() == nil {
		mock.Advance(time.Minute)
	}
	fmt.Fprintln(out, "the broker has checked, and the database said commit")
	return ctx.Err()
}

// receiveTransfers is the service of Bob's bank. It returns when it has handled every message.
func receiveTransfers(ctx context.Context, out io.Writer, mock *mockbroker.Cluster, b bank) error {
	handle := b.log.Once(consumerGroup, func(ctx context.Context, tx *sql.Tx, m *rocketmq.Received) error {
		var t transfer
		if err := json.Unmarshal(m.Body, &t); err != nil {
			return &consumer.Failure{Err: err, DeadLetter: true} // it would be no better on a retry
		}
		fmt.Fprintf(out, "Bob gets %d\n", t.Amount)
		return credit(ctx, tx, t)
	})
	// A real service gives handle to Subscribe. This one repeats each message, as a broker does after a crash.
	handleTwice := func(ctx context.Context, m *rocketmq.Received) error {
		if err := handle(ctx, m); err != nil {
			return err
		}
		fmt.Fprintln(out, "the same message comes again")
		return handle(ctx, m)
	}

	c, err := consumer.NewPush(mock.Config(), consumer.PushOptions{Group: consumerGroup, Start: rocketmq.Earliest(), Concurrency: 1})
	if err != nil {
		return err
	}
	defer c.Close(context.WithoutCancel(ctx))
	if err := c.Subscribe(ctx, consumer.Subscription{Topic: topic, Handler: handleTwice}); err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	return mock.WaitConsumed(ctx, consumerGroup, topic)
}

// A bank is a database with accounts, and the Log that keeps its records in the same database.
type bank struct {
	db  *sql.DB
	log *sqltx.Log
}

// openBank creates a bank with one account.
func openBank(ctx context.Context, path, owner string, balance int) (_ bank, err error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return bank{}, err
	}
	defer func() {
		if err != nil {
			db.Close()
		}
	}()
	db.SetMaxOpenConns(1) // SQLite has one writer at a time, and this makes the callers take turns
	txLog, err := sqltx.New(db, sqltx.Options{Dialect: sqltx.SQLite})
	if err != nil {
		return bank{}, err
	}
	if err := txLog.CreateTables(ctx); err != nil {
		return bank{}, err
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE accounts (owner TEXT PRIMARY KEY, balance INTEGER NOT NULL)"); err != nil {
		return bank{}, err
	}
	_, err = db.ExecContext(ctx, "INSERT INTO accounts VALUES (?, ?)", owner, balance)
	return bank{db: db, log: txLog}, err
}

func (b bank) balance(ctx context.Context, owner string) (balance int, err error) {
	err = b.db.QueryRowContext(ctx, "SELECT balance FROM accounts WHERE owner = ?", owner).Scan(&balance)
	return balance, err
}

var errTooPoor = errors.New("the balance is too low")

func debit(ctx context.Context, tx *sql.Tx, t transfer) error {
	var left int
	row := tx.QueryRowContext(ctx, "UPDATE accounts SET balance = balance - ? WHERE owner = ? RETURNING balance", t.Amount, t.From)
	if err := row.Scan(&left); err != nil {
		return err
	}
	if left < 0 {
		return errTooPoor // Send rolls the update back
	}
	return nil
}

func credit(ctx context.Context, tx *sql.Tx, t transfer) error {
	_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + ? WHERE owner = ?", t.Amount, t.To)
	return err
}
