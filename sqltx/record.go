package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// A record is a row of the records table. Its id and group are the table's primary key, and that key decides every
// race: of two transactions that insert the same record, the database lets at most one commit. A committed record
// never changes.
type record struct {
	id      string // of the message
	group   string // that handled the message, or senderGroup
	outcome outcome
}

// senderGroup is the group in the records of Send and Check. No consumer group has that name.
const senderGroup = ""

// An outcome says what became of a message's transaction. The values are stored in the database.
type outcome string

const (
	notRecorded outcome = ""
	committed   outcome = "commit"   // written together with the work
	rolledBack  outcome = "rollback" // written by a check, so that the work can no longer commit
)

// maxKeyBytes is the width of the columns for the id and the group.
const maxKeyBytes = 255

// validateKey refuses what a database would refuse, cut or change. Two different keys could otherwise become one.
func validateKey(name, value string) error {
	switch {
	case value == "":
		return invalid(name + " is empty")
	case len(value) > maxKeyBytes:
		return invalid(fmt.Sprintf("%s has %d bytes, and the limit is %d", name, len(value), maxKeyBytes))
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return invalid(fmt.Sprintf("%s %q is not UTF-8 text without a zero byte", name, value))
	}
	return nil
}

// A claim is the result of trying to insert a record. Exactly one of its fields is set.
type claim struct {
	tx       *sql.Tx // is open and holds the record; the caller must end it
	existing outcome // of the record that another transaction has committed
}

// claimAttempts is above one, because some failures pass at once. For example, several MySQL transactions may wait for
// one record. If its holder rolls back, all but one of them fail with a deadlock.
const claimAttempts = 3

// claim begins a transaction whose first statement inserts r. While another open transaction holds the same record,
// the database makes it wait. It uses one connection at a time.
func (l *Log) claim(ctx context.Context, r record, level sql.IsolationLevel) (claim, error) {
	var insertErr error
	for range claimAttempts {
		var tx *sql.Tx
		tx, insertErr = l.beginWithRecord(ctx, r, level)
		if insertErr == nil {
			return claim{tx: tx}, nil
		}
		// Each driver and isolation level reports a duplicate in its own way, so the error is not read. The table is.
		existing, err := l.lookUp(ctx, r)
		if err != nil {
			insertErr = preferCause(insertErr, err)
		} else if existing != notRecorded {
			return claim{existing: existing}, nil
		}
		if ctx.Err() != nil {
			return claim{}, fmt.Errorf("sqltx: record message %q: %w", r.id, withContextErr(ctx, insertErr))
		}
	}
	return claim{}, fmt.Errorf("sqltx: record message %q: %w", r.id, l.explain(ctx, insertErr))
}

var errRecordExists = errors.New("the database has a record already, but a query does not find it")

// preferCause returns the error that says more about a failed claim.
func preferCause(insertErr, lookUpErr error) error {
	if errors.Is(insertErr, errRecordExists) {
		return lookUpErr
	}
	return insertErr
}

func (l *Log) beginWithRecord(ctx context.Context, r record, level sql.IsolationLevel) (*sql.Tx, error) {
	tx, err := l.begin(ctx, level)
	if err != nil {
		return nil, err
	}
	if err := l.insert(ctx, tx, r); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// insert returns nil only if it added the row.
func (l *Log) insert(ctx context.Context, tx *sql.Tx, r record) error {
	// The time is from this process, as a message's born time is. So Check can compare the two, whatever other clocks say.
	now := time.Now().UnixMilli()
	result, err := tx.ExecContext(ctx, l.statements.insertRecord, r.id, r.group, string(r.outcome), now)
	if err != nil {
		return err
	}
	added, err := result.RowsAffected()
	if err != nil {
		return err
	}
	if added == 0 {
		return errRecordExists
	}
	return nil
}

// lookUp returns the committed outcome for the id and group of r.
func (l *Log) lookUp(ctx context.Context, r record) (recorded outcome, err error) {
	err = l.inOwnTransaction(ctx, func(tx *sql.Tx) (err error) {
		recorded, err = l.readOutcome(ctx, tx, r)
		return err
	})
	return recorded, err
}

// readOutcome returns the outcome that tx sees for the id and group of r.
func (l *Log) readOutcome(ctx context.Context, tx *sql.Tx, r record) (outcome, error) {
	return queryOutcome(ctx, tx, l.statements.selectOutcome, r)
}

func queryOutcome(ctx context.Context, tx *sql.Tx, query string, r record) (outcome, error) {
	var recorded outcome
	err := tx.QueryRowContext(ctx, query, r.id, r.group).Scan(&recorded)
	if errors.Is(err, sql.ErrNoRows) {
		return notRecorded, nil
	}
	return recorded, err
}
