package sqltx

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"
)

// Prune deletes the records that are older than olderThan, and returns how many it deleted, also with an error.
// olderThan is at least a millisecond. Call it regularly, such as once an hour. Several instances may call it at once.
//
// A record is needed for as long as its message can be checked or delivered again. With RocketMQ's default settings,
// seven days covers checks, crashes, retries and dead letters. But a broker with little traffic keeps messages for much
// longer than its 72 hours. So never reset a group to a time that is more than olderThan ago.
//
// Without its record, [Log.Once] runs the work again for a repeat. [Log.Check] answers TxUnknown for a message whose
// record may be deleted, so that message is not delivered. The records that Check writes are kept for at least a day.
//
// Prune deletes about 1,000 records in each transaction. After each, it pauses for as long as that one took, so other
// writers get their turn. A record's age is measured by the clocks of the writer and of this process.
func (l *Log) Prune(ctx context.Context, olderThan time.Duration) (int64, error) {
	if olderThan < time.Millisecond {
		return 0, invalid(fmt.Sprintf("olderThan is %v, and must be a duration such as 7*24*time.Hour", olderThan))
	}
	if err := l.requireTables(ctx); err != nil {
		return 0, err
	}
	deleted, err := l.deleteBefore(ctx, time.Now().Add(-olderThan).UnixMilli())
	if err != nil {
		return deleted, fmt.Errorf("sqltx: prune: %w", l.explain(ctx, err))
	}
	return deleted, nil
}

// deleteBefore deletes the records before a time, which is in Unix milliseconds as all times below are.
func (l *Log) deleteBefore(ctx context.Context, cutoff int64) (int64, error) {
	var total int64
	// Each step starts where the last one ended. Otherwise it would scan the index entries of all the deleted rows.
	stepStart := int64(math.MinInt64)
	for {
		began := time.Now()
		stepEnd, err := l.findStepEnd(ctx, stepStart, cutoff)
		if err != nil || !stepEnd.Valid {
			return total, err
		}
		deleted, err := l.deleteStep(ctx, stepStart, stepEnd.Int64)
		if err != nil {
			return total, err
		}
		total += deleted
		stepStart = stepEnd.Int64

		select {
		case <-time.After(time.Since(began)):
		case <-ctx.Done():
			return total, ctx.Err()
		}
	}
}

// findStepEnd returns the time of the newest record of the next step. It is not valid if no record is left.
//
// This has a transaction of its own, because a SQLite transaction that has read does not wait for the right to write.
func (l *Log) findStepEnd(ctx context.Context, stepStart, cutoff int64) (stepEnd sql.NullInt64, err error) {
	err = l.inOwnTransaction(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, l.statements.selectStepEnd, stepStart, cutoff).Scan(&stepEnd)
	})
	return stepEnd, err
}

// deleteStep deletes the records of one step. In the same transaction, it notes for Check how far records are deleted.
func (l *Log) deleteStep(ctx context.Context, stepStart, stepEnd int64) (deleted int64, err error) {
	keepRollbacksFrom := time.Now().Add(-minRollbackAge).UnixMilli()
	err = l.inOwnTransaction(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, l.statements.raisePrunedUntil, stepEnd, stepEnd); err != nil {
			return err
		}
		result, err := tx.ExecContext(ctx, l.statements.deleteRecords, stepStart, stepEnd, keepRollbacksFrom)
		if err != nil {
			return err
		}
		deleted, err = result.RowsAffected()
		return err
	})
	return deleted, err
}
