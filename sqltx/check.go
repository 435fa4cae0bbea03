package sqltx

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
)

// Check tells the broker how the transaction of a message from [Log.Send] ended. Set it as the CheckTransaction of
// [producer.Options]. It writes to the database, so it cannot run on a read replica.
//
// It answers TxCommit if the message's record is committed. If there is no record, it writes one that says
// "rollback", and answers TxRollback once that is committed. The transaction can then no longer commit. While the
// transaction is open, on any instance, Check waits for it for up to 2 s. On SQLite, the busy timeout sets that wait.
//
// It answers TxUnknown, with an error that says why, if the transaction stays open or the database fails. It also does
// so for a message whose record [Log.Prune] may have deleted. The broker then asks again, up to its limit.
//
// A message that was sent in another way has no record, so Check rolls it back. Do not share the producer group with
// senders that do not use Send.
func (l *Log) Check(ctx context.Context, m *rocketmq.Received) (producer.TxState, error) {
	if err := validateMessage(m); err != nil {
		return producer.TxUnknown, err
	}
	if err := l.requireTables(ctx); err != nil {
		return producer.TxUnknown, err
	}
	return l.settle(ctx, m.ID, m.BornAt)
}

func validateMessage(m *rocketmq.Received) error {
	if m == nil {
		return invalid("the message is nil")
	}
	return validateKey("the message's id", m.ID)
}

// settle returns the final state of a message's transaction, or TxUnknown and an error.
func (l *Log) settle(ctx context.Context, id string, bornAt time.Time) (producer.TxState, error) {
	// This look-up has no limit but ctx. So on a database that is merely slow, a committed message is still found.
	recorded, err := l.lookUp(ctx, record{id: id, group: senderGroup})
	if err != nil {
		return producer.TxUnknown, fmt.Errorf("sqltx: look up message %q: %w", id, l.explain(ctx, err))
	}
	if recorded != notRecorded {
		return stateOf(id, recorded)
	}
	return l.settleUnrecorded(ctx, id, bornAt)
}

// settleUnrecorded settles a message whose transaction is open, has rolled back, or has not begun.
func (l *Log) settleUnrecorded(ctx context.Context, id string, bornAt time.Time) (producer.TxState, error) {
	const mayBeOpen = "its transaction may still be open"
	r := record{id: id, group: senderGroup, outcome: rolledBack}
	if err := l.awaitUnlocked(ctx, r); err != nil {
		return producer.TxUnknown, fmt.Errorf("sqltx: wait for message %q: %w; %s", id, err, mayBeOpen)
	}
	ctx, cancel := context.WithTimeout(ctx, l.limits.openTransaction)
	defer cancel()
	claimed, err := l.claim(ctx, r, l.dialect.readCommitted())
	if err != nil && ctx.Err() != nil {
		return producer.TxUnknown, fmt.Errorf("%w; %s", err, mayBeOpen)
	}
	if err != nil {
		return producer.TxUnknown, err
	}
	if claimed.tx == nil {
		return stateOf(id, claimed.existing)
	}
	if err := l.commitRollbackRecord(ctx, claimed.tx, bornAt); err != nil {
		return producer.TxUnknown, fmt.Errorf("sqltx: roll back message %q: %w", id, l.explain(ctx, err))
	}
	return producer.TxRollback, nil
}

// awaitUnlocked waits for the transaction that holds r, with a limit that the server keeps. Only MySQL needs that: its
// server does not notice a client that has stopped waiting, so each check would leave a connection behind for 50 s.
func (l *Log) awaitUnlocked(ctx context.Context, r record) error {
	if l.dialect != MySQL {
		return nil
	}
	return l.inOwnTransaction(ctx, func(tx *sql.Tx) error {
		_, err := queryOutcome(ctx, tx, l.statements.lockWithin(l.limits.openTransaction), r)
		return err
	})
}

func stateOf(id string, recorded outcome) (producer.TxState, error) {
	switch recorded {
	case committed:
		return producer.TxCommit, nil
	case rolledBack:
		return producer.TxRollback, nil
	default:
		return producer.TxUnknown, fmt.Errorf("sqltx: the record of message %q has the unknown outcome %q", id, recorded)
	}
}

// commitRollbackRecord ends tx, which has inserted a rollback record. It commits only if the message never had another
// record. A record is not older than its message, so that holds if the message is newer than all that Prune has deleted.
func (l *Log) commitRollbackRecord(ctx context.Context, tx *sql.Tx, bornAt time.Time) error {
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	var prunedUntil int64
	if err := tx.QueryRowContext(ctx, l.statements.selectPrunedUntil).Scan(&prunedUntil); err != nil {
		return err
	}
	wasPruned := prunedUntil > 0
	if wasPruned && bornAt.UnixMilli() <= prunedUntil {
		return fmt.Errorf("it has no record, but Prune may have deleted one: it was sent at %s, and records are deleted up to %s",
			bornAt.UTC().Format(time.RFC3339), time.UnixMilli(prunedUntil).UTC().Format(time.RFC3339))
	}
	return tx.Commit()
}
