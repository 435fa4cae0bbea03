package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
)

// Send stores msg as a half message, which consumers do not see. Then it runs work in a database transaction, together
// with a record of the message's id. If that transaction commits, the message is delivered. Otherwise it is dropped.
//
// p needs Group and Topics in its options, and [Log.Check] as its CheckTransaction. Every producer of that group must
// use the same tables.
//
// work must make all its changes through the transaction that it is given, and must not commit it or roll it back.
// It must return the error of any statement that fails. It runs at most once, on the caller's goroutine.
//
// The error says what happened:
//
//   - nil: the database has committed.
//   - An error that matches [rocketmq.ErrOutcomeUnknown]: the database may have committed. The message is delivered if
//     it has, and is dropped if it has not. Look in the database before you do the work again.
//   - Any other error: the database has not committed, and never will.
//
// An error wraps that of work, of the database or of the producer. If work panics, its transaction is rolled back,
// the outcome is reported as unknown, and a check drops the message.
//
// If COMMIT fails, or ctx ends during the transaction, Send asks the database what happened. That can take 2 s beyond
// the end of ctx, and longer on SQLite while it is locked. With some drivers, ctx does not end a COMMIT.
func (l *Log) Send(ctx context.Context, p *producer.Producer, msg *rocketmq.Message, work func(context.Context, *sql.Tx) error) (producer.Result, error) {
	switch {
	case p == nil:
		return producer.Result{}, invalid("the producer is nil")
	case work == nil:
		return producer.Result{}, invalid("the work is nil")
	}
	if err := l.requireTables(ctx); err != nil {
		return producer.Result{}, err
	}
	startedAt := time.Now()
	mayHaveCommitted := false
	result, err := p.SendTransaction(ctx, msg, func(ctx context.Context, half producer.Result) (producer.TxState, error) {
		mayHaveCommitted = true // stays so if work panics
		state, err := l.runLocalTransaction(ctx, half.ID, startedAt, work)
		if state == producer.TxUnknown {
			state, err = l.resolveDoubt(ctx, half.ID, startedAt, err)
		}
		mayHaveCommitted = state != producer.TxRollback
		return state, err
	})
	if !mayHaveCommitted && errors.Is(err, rocketmq.ErrOutcomeUnknown) {
		return result, notCommittedError{err}
	}
	return result, err
}

// A notCommittedError matches all that its cause does, but for rocketmq.ErrOutcomeUnknown. The cause is uncertain about
// something other than the database. For example, a half message may be stored, but then a check drops it.
type notCommittedError struct{ cause error }

func (e notCommittedError) Error() string {
	return "sqltx: the database has not committed, and the message will not be delivered: " + e.cause.Error()
}

func (e notCommittedError) Is(target error) bool {
	return target != rocketmq.ErrOutcomeUnknown && errors.Is(e.cause, target)
}

func (e notCommittedError) As(target any) bool { return errors.As(e.cause, target) }

// runLocalTransaction returns TxUnknown if the transaction may have committed in spite of its error.
func (l *Log) runLocalTransaction(ctx context.Context, id string, startedAt time.Time, work func(context.Context, *sql.Tx) error) (producer.TxState, error) {
	// The record is written before the work. A check then waits for slow work, and does not make it fail.
	r := record{id: id, group: senderGroup, outcome: committed}
	claimed, err := l.claim(ctx, r, sql.LevelDefault)
	if err != nil {
		return producer.TxRollback, err
	}
	tx := claimed.tx
	if tx == nil {
		return producer.TxRollback, fmt.Errorf("sqltx: the broker checked message %q before its transaction could begin, "+
			"so the work has not run", id)
	}
	defer tx.Rollback() //nolint:errcheck // this is for a panic in work

	// This uses the wall clock, which also counts the time for which the machine was suspended.
	if stalled := time.Since(startedAt.Round(0)); stalled > l.limits.stall {
		return producer.TxRollback, fmt.Errorf("sqltx: the transaction of message %q could not begin for %v, so the work has not run",
			id, stalled.Round(time.Second))
	}
	if workErr := work(ctx, tx); workErr != nil {
		// A rollback that fails for any other reason is as good as one that works, because no COMMIT follows it.
		hadEnded := errors.Is(tx.Rollback(), sql.ErrTxDone)
		if hadEnded {
			return producer.TxUnknown, workErr
		}
		return producer.TxRollback, workErr
	}
	if err := l.commitWork(ctx, tx, r); err != nil {
		return producer.TxUnknown, err
	}
	return producer.TxCommit, nil
}

// resolveDoubt settles a transaction that failed with cause, as a check would. Most such failures, such as a
// serialization failure, are plain rollbacks, and the caller should hear that.
func (l *Log) resolveDoubt(ctx context.Context, id string, bornAt time.Time, cause error) (producer.TxState, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.limits.doubt)
	defer cancel()
	state, err := l.settle(ctx, id, bornAt)
	switch state {
	case producer.TxCommit: // Send returns nil, and the producer passes this error to its OnError
		return state, fmt.Errorf("sqltx: the transaction of message %q has committed, in spite of this error: %w", id, cause)
	case producer.TxRollback:
		return state, cause
	default:
		return state, fmt.Errorf("%w; a check will settle the message, because the outcome could not be read: %s", cause, err.Error())
	}
}
