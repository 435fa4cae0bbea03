package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// begin starts a transaction in which statements wait for the locks of other transactions.
func (l *Log) begin(ctx context.Context, level sql.IsolationLevel) (*sql.Tx, error) {
	tx, err := l.db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return nil, err
	}
	if err := l.dialect.ensureBusyTimeout(ctx, tx); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// inOwnTransaction runs statements of the Log that have no work of the user beside them, and commits them.
//
// Even a single read needs this. A connection may be set to read uncommitted rows, or never to commit by itself, and
// the Log's answers must not depend on that.
func (l *Log) inOwnTransaction(ctx context.Context, run func(*sql.Tx) error) error {
	tx, err := l.begin(ctx, l.dialect.readCommitted())
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	if err := run(tx); err != nil {
		return err
	}
	return tx.Commit()
}

var (
	errWorkEndedTransaction = errors.New("the work must not commit or roll back the transaction")
	errRolledBackInWork     = errors.New("the database rolled the transaction back while the work ran, as after a deadlock; " +
		"the work must return the error of each statement")
)

// commitWork commits a transaction that holds r and the user's work. After an error, it may have committed or not.
func (l *Log) commitWork(ctx context.Context, tx *sql.Tx, r record) error {
	err := l.confirmStillOpen(ctx, tx, r)
	if err == nil {
		err = tx.Commit()
	}
	if errors.Is(err, sql.ErrTxDone) {
		// database/sql also rolls a transaction back when its context ends.
		err = errWorkEndedTransaction
		if ctx.Err() != nil {
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("sqltx: commit: %w", withContextErr(ctx, err))
	}
	return nil
}

// withContextErr makes err match the error of ctx, if that has ended. A driver may report only a broken connection.
func withContextErr(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}

// confirmStillOpen returns an error if the database has rolled tx back, and its COMMIT would not say so.
func (l *Log) confirmStillOpen(ctx context.Context, tx *sql.Tx, r record) error {
	if !l.dialect.commitsAfterRollback() {
		return nil
	}
	recorded, err := l.readOutcome(ctx, tx, r)
	if err != nil {
		return err
	}
	if recorded != r.outcome {
		return errRolledBackInWork
	}
	return nil
}
