package sqltx_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/admin"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

var nameServer = flag.String("nameserver", "", "the name server for BenchmarkCost, on loopback; the default is a mock")

// BenchmarkCost runs one small piece of work bare, in Send and in Once. With 16 callers, ns/op is the inverse of the
// throughput, and not the time of a call.
func BenchmarkCost(b *testing.B) {
	for _, e := range engines() {
		hasDefaultIsolation := e.settings == "" || e.dialect == sqltx.SQLite
		if !hasDefaultIsolation {
			continue
		}
		b.Run(e.name, func(b *testing.B) {
			bank := newBenchmarkBank(b, e)
			for _, callers := range []int{1, 16} {
				b.Run(fmt.Sprintf("callers=%d/bare", callers), func(b *testing.B) { bank.measure(b, callers, bank.bare) })
				b.Run(fmt.Sprintf("callers=%d/Send", callers), func(b *testing.B) { bank.measure(b, callers, bank.send) })
				b.Run(fmt.Sprintf("callers=%d/Once", callers), func(b *testing.B) { bank.measure(b, callers, bank.once) })
			}
		})
	}
}

// A benchmarkBank has an account for each caller, so the callers wait for no row.
type benchmarkBank struct {
	db       *sql.DB
	log      *sqltx.Log
	producer *producer.Producer
	message  *rocketmq.Message
	ids      atomic.Int64
}

const benchmarkAccounts = 16

func newBenchmarkBank(b *testing.B, e engine) *benchmarkBank {
	d := newDatabase(b, e)
	d.createTables()
	d.exec("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL)")
	for id := range benchmarkAccounts {
		d.exec(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id))
	}
	d.db.SetMaxIdleConns(benchmarkAccounts)
	if e.dialect == sqltx.SQLite {
		d.db.SetMaxOpenConns(1)
	}

	cfg := rocketmq.Config{NameServers: []string{*nameServer}}
	if *nameServer == "" {
		cfg = mockbroker.Run(b, mockbroker.Options{}).Config()
	}
	topic := testenv.Name("sqltx")
	operator, err := admin.New(cfg)
	require.NoError(b, err)
	defer operator.Close(d.ctx)
	require.NoError(b, operator.CreateTopic(d.ctx, topic, admin.TopicOptions{QueuesPerBroker: 4}))
	p, err := producer.New(cfg, producer.Options{Group: topic, Topics: []string{topic}, CheckTransaction: d.log.Check})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, p.Close(context.Background())) })
	message := &rocketmq.Message{Topic: topic, Body: []byte(strings.Repeat("x", 100))}
	return &benchmarkBank{db: d.db, log: d.log, producer: p, message: message}
}

type benchmarkWork = func(context.Context, *sql.Tx) error

func (bank *benchmarkBank) measure(b *testing.B, callers int, call func(context.Context, benchmarkWork) error) {
	var begun atomic.Int64
	var calls errgroup.Group
	for account := range callers {
		statement := fmt.Sprint("UPDATE accounts SET balance = balance + 1 WHERE id = ", account)
		work := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, statement)
			return err
		}
		calls.Go(func() error {
			for begun.Add(1) <= int64(b.N) {
				if err := call(b.Context(), work); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, calls.Wait())
}

func (bank *benchmarkBank) bare(ctx context.Context, work benchmarkWork) error {
	tx, err := bank.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(ctx, tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

func (bank *benchmarkBank) send(ctx context.Context, work benchmarkWork) error {
	_, err := bank.log.Send(ctx, bank.producer, bank.message, work)
	return err
}

func (bank *benchmarkBank) once(ctx context.Context, work benchmarkWork) error {
	m := &rocketmq.Received{ID: fmt.Sprintf("%032X", bank.ids.Add(1)), BornAt: time.Now()}
	return bank.log.Once("billing", ignoringMessage(work))(ctx, m)
}
