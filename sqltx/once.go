package sqltx

import (
	"context"
	"database/sql"

	"github.com/rocketmq/rocketmq"
)

// Once returns a handler for a consumer's Subscription. The handler runs work in a database transaction, together with
// a record of group and the message's id. If that record exists, the handler does nothing and returns nil. So work
// takes effect once, however often the message is delivered.
//
// If two members get a message at the same moment, the second waits for the first. It runs work only if the first does
// not commit.
//
// If work returns an error, the transaction is rolled back, and the handler returns that error as it is. No record
// stays, so work runs again for a retry, and for a dead letter that is redriven.
//
// group is normally the consumer group. It has 1 to 255 bytes, and keeps the records of different consumers apart.
// If you change it, earlier messages count as new.
//
// work must make all its changes through the transaction that it is given, and must not commit it or roll it back.
// It must return the error of any statement that fails. What it does outside the database can happen more than once.
func (l *Log) Once(group string, work func(context.Context, *sql.Tx, *rocketmq.Received) error) func(context.Context, *rocketmq.Received) error {
	argumentErr := validateKey("the group of Once", group)
	if work == nil {
		argumentErr = invalid("the work of Once is nil")
	}
	return func(ctx context.Context, m *rocketmq.Received) error {
		if argumentErr != nil {
			return argumentErr
		}
		return l.handleOnce(ctx, group, m, work)
	}
}

func (l *Log) handleOnce(ctx context.Context, group string, m *rocketmq.Received, work func(context.Context, *sql.Tx, *rocketmq.Received) error) error {
	if err := validateMessage(m); err != nil {
		return err
	}
	if err := l.requireTables(ctx); err != nil {
		return err
	}
	r := record{id: m.ID, group: group, outcome: committed}
	claimed, err := l.claim(ctx, r, sql.LevelDefault)
	if err != nil {
		return err
	}
	tx := claimed.tx
	if tx == nil {
		return nil // a repeat
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := work(ctx, tx, m); err != nil {
		return err
	}
	// If the commit only seems to fail, the retry finds the record.
	return l.commitWork(ctx, tx, r)
}
