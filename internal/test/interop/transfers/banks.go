package transfers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/rocketmq/rocketmq/sqltx"
)

// The two databases have the same tables. The entries of the first are debits, and those of the second credits.
const (
	payerDatabase = "payer"
	payeeDatabase = "payee"
	accountCount  = 100
)

// An entry has no unique key, so a repeated credit is stored, and the audit finds it.
var bankSchema = fmt.Sprintf(`
CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL);
INSERT INTO accounts SELECT id, 0 FROM generate_series(0, %d) AS id;
CREATE TABLE entries (transfer TEXT NOT NULL, amount BIGINT NOT NULL);`, accountCount-1)

// A transfer is the body of a message.
type transfer struct {
	ID      string
	Account int
	Amount  int64
}

// book changes the balance of t's account by change, and adds an entry.
func book(ctx context.Context, tx *sql.Tx, t transfer, change int64) error {
	if _, err := tx.ExecContext(ctx, "INSERT INTO entries VALUES ($1, $2)", t.ID, t.Amount); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + $1 WHERE id = $2", change, t.Account)
	return err
}

// openBank connects to one database. tracer may be nil.
func openBank(addr, database string, tracer pgx.QueryTracer) (*sql.DB, *sqltx.Log, error) {
	config, err := pgx.ParseConfig(fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", addr, database))
	if err != nil {
		return nil, nil, err
	}
	config.Tracer = tracer
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(32)
	db.SetMaxIdleConns(32)
	log, err := sqltx.New(db, sqltx.Options{Dialect: sqltx.PostgreSQL})
	return db, log, err
}

// banks are the run's own connections to the two databases. No fault touches them.
type banks struct{ payer, payee *sql.DB }

func createBanks(ctx context.Context, addr string) (b banks, err error) {
	if b.payer, err = createBank(ctx, addr, payerDatabase); err != nil {
		return banks{}, err
	}
	if b.payee, err = createBank(ctx, addr, payeeDatabase); err != nil {
		return banks{}, errors.Join(err, b.payer.Close())
	}
	return b, nil
}

func createBank(ctx context.Context, addr, name string) (*sql.DB, error) {
	server, _, err := openBank(addr, "postgres", nil)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	if _, err := server.ExecContext(ctx, "CREATE DATABASE "+name); err != nil {
		return nil, err
	}
	db, log, err := openBank(addr, name, nil)
	if err != nil {
		return nil, err
	}
	_, schemaErr := db.ExecContext(ctx, bankSchema)
	if err := errors.Join(schemaErr, log.CreateTables(ctx)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (b banks) close() {
	b.payer.Close()
	b.payee.Close()
}

func (b banks) countDebits(ctx context.Context) (count int, err error) {
	err = b.payer.QueryRowContext(ctx, "SELECT COUNT(*) FROM entries").Scan(&count)
	return count, err
}

// books are what the two databases hold.
type books struct {
	debits, credits map[string]int // how many entries each transfer has
	balance         int64          // of all accounts of both banks; each began at 0
}

func (b banks) read(ctx context.Context) (books, error) {
	debits, paid, payerErr := readBank(ctx, b.payer)
	credits, got, payeeErr := readBank(ctx, b.payee)
	return books{debits: debits, credits: credits, balance: paid + got}, errors.Join(payerErr, payeeErr)
}

func readBank(ctx context.Context, db *sql.DB) (entries map[string]int, balance int64, err error) {
	if err := db.QueryRowContext(ctx, "SELECT SUM(balance) FROM accounts").Scan(&balance); err != nil {
		return nil, 0, err
	}
	rows, err := db.QueryContext(ctx, "SELECT transfer FROM entries")
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	entries = map[string]int{}
	for rows.Next() {
		var id string
		if err := rows.Scan(&id); err != nil {
			return nil, 0, err
		}
		entries[id]++
	}
	return entries, balance, rows.Err()
}

// uncredited returns the transfers that have a debit and no credit.
func (b books) uncredited() (ids []string) {
	for id := range b.debits {
		if b.credits[id] == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}
