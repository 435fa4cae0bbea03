package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

func ExampleLog_Send() {
	ctx := context.Background()
	mock, err := mockbroker.Start(mockbroker.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer mock.Close()
	if err := mock.CreateTopic("orders", 1); err != nil {
		log.Fatal(err)
	}
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own

	txLog, err := sqltx.New(db, sqltx.Options{Dialect: sqltx.SQLite})
	if err != nil {
		log.Fatal(err)
	}
	if err := txLog.CreateTables(ctx); err != nil {
		log.Fatal(err)
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE orders (id INTEGER PRIMARY KEY)"); err != nil {
		log.Fatal(err)
	}
	p, err := producer.New(mock.Config(), producer.Options{Group: "shop", Topics: []string{"orders"}, CheckTransaction: txLog.Check})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(ctx)

	for range 2 { // the second insert fails, because the order exists
		msg := &rocketmq.Message{Topic: "orders", Body: []byte("1042")}
		_, err := txLog.Send(ctx, p, msg, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (1042)")
			return err
		})
		fmt.Printf("committed: %t, messages: %d\n", err == nil, len(mock.Messages("orders")))
	}
	// Output:
	// committed: true, messages: 1
	// committed: false, messages: 1
}

func ExampleLog_Once() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection to :memory: is a database of its own
	txLog, err := sqltx.New(db, sqltx.Options{Dialect: sqltx.SQLite})
	if err != nil {
		log.Fatal(err)
	}
	if err := txLog.CreateTables(ctx); err != nil {
		log.Fatal(err)
	}

	// This is the Handler of a consumer.Subscription.
	handle := txLog.Once("billing", func(_ context.Context, _ *sql.Tx, m *rocketmq.Received) error {
		fmt.Println("the work runs for", m.ID)
		return nil
	})
	for _, id := range []string{"A1", "A2", "A1"} {
		if err := handle(ctx, &rocketmq.Received{ID: id}); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// the work runs for A1
	// the work runs for A2
}
