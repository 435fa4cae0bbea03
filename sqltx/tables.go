package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
)

// Schema returns the SQL that creates the tables, for your own migration tool. Each statement ends with a semicolon
// and a line break. Running it again changes nothing.
//
// If only the table of records was dropped, call [Log.CreateTables] instead. That also notes the loss, so that
// [Log.Check] does not roll back a message whose record was in that table.
func (l *Log) Schema() string {
	return strings.Join(l.statements.schema, ";\n\n") + ";\n"
}

// CreateTables creates the tables that are missing. Every instance of a service may call it as it starts, also at the
// same moment. If the tables exist, it only reads, so it then needs no right to create tables.
//
// A Log reads the tables' format here, or at its first use. If a later release has written them in a newer format,
// every method that uses them returns an error that matches [rocketmq.ErrUnsupported].
func (l *Log) CreateTables(ctx context.Context) error {
	err := l.checkTables(ctx)
	if !errors.Is(err, errNoTables) {
		return prefixed(err)
	}
	if errors.Is(err, errRecordsDropped) {
		if err := l.noteRecordsLost(ctx); err != nil {
			return fmt.Errorf("sqltx: create the tables: %w", err)
		}
	}
	for _, statement := range l.statements.schema {
		if err := l.runSchemaStatement(ctx, statement); err != nil {
			return fmt.Errorf("sqltx: create the tables: %w", err)
		}
	}
	return l.requireTables(ctx)
}

// noteRecordsLost tells Check that the records so far are gone. It would otherwise roll back committed messages.
func (l *Log) noteRecordsLost(ctx context.Context) error {
	now := time.Now().UnixMilli()
	return l.inOwnTransaction(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, l.statements.raisePrunedUntil, now, now)
		return err
	})
}

// runSchemaStatement tries twice. When two PostgreSQL connections create one table, IF NOT EXISTS does not help: the
// second fails once the first has committed. Its next try finds the table.
func (l *Log) runSchemaStatement(ctx context.Context, statement string) error {
	run := func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	}
	if err := l.inOwnTransaction(ctx, run); err == nil {
		return nil
	}
	return l.inOwnTransaction(ctx, run)
}

// requireTables returns an error unless the tables can be used. It asks the database until it has succeeded once.
func (l *Log) requireTables(ctx context.Context) error {
	if l.tablesAreChecked.Load() {
		return nil
	}
	return prefixed(l.checkTables(ctx))
}

// explain returns the cause of a statement's error: that the tables are gone, if they are, or else the error itself.
func (l *Log) explain(ctx context.Context, statementErr error) error {
	err := l.checkTables(ctx)
	if errors.Is(err, errNoTables) || errors.Is(err, rocketmq.ErrUnsupported) {
		return err
	}
	return statementErr
}

var (
	errNoTables       = errors.New("call CreateTables first, or run the SQL of Schema")
	errRecordsDropped = errors.New("it was dropped, and its records are lost")
)

// checkTables asks the database whether the tables exist and have a known format.
func (l *Log) checkTables(ctx context.Context) error {
	err := l.inOwnTransaction(ctx, func(tx *sql.Tx) error {
		if err := l.dialect.refuseDirtyReads(ctx, tx); err != nil {
			return err
		}
		if err := l.checkTableExists(ctx, tx, l.statements.metaTable); err != nil {
			return err
		}
		// The version comes before the other table, which a newer format may not have.
		if err := l.checkVersion(ctx, tx); err != nil {
			return err
		}
		err := l.checkTableExists(ctx, tx, l.statements.recordsTable)
		if errors.Is(err, errNoTables) {
			return fmt.Errorf("%w (%w)", err, errRecordsDropped)
		}
		return err
	})
	if errors.Is(err, rocketmq.ErrUnsupported) {
		l.tablesAreChecked.Store(false)
	}
	if err != nil {
		return fmt.Errorf("look for the tables in %v: %w", l.dialect, err)
	}
	l.tablesAreChecked.Store(true)
	return nil
}

func (l *Log) checkTableExists(ctx context.Context, tx *sql.Tx, table string) error {
	var count int
	if err := tx.QueryRowContext(ctx, l.statements.countTables, table).Scan(&count); err != nil {
		return err
	}
	if count == 0 {
		return fmt.Errorf("%s does not exist: %w", table, errNoTables)
	}
	return nil
}

func (l *Log) checkVersion(ctx context.Context, tx *sql.Tx) error {
	var version int
	err := tx.QueryRowContext(ctx, l.statements.selectVersion).Scan(&version)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("%s is empty: %w", l.statements.metaTable, errNoTables)
	case err != nil:
		return err
	case version != formatVersion:
		return fmt.Errorf("%w: %s has format %d, and this release of sqltx knows only format %d",
			rocketmq.ErrUnsupported, l.statements.metaTable, version, formatVersion)
	}
	return nil
}

// prefixed names this package in an error. It returns nil for nil.
func prefixed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqltx: %w", err)
}
