package sqltx

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rocketmq/rocketmq"
)

// A Dialect is a kind of database.
type Dialect int

// These are the dialects. MySQL is for MariaDB too.
const (
	PostgreSQL Dialect = iota + 1
	MySQL
	SQLite
)

// String returns the name of the dialect, such as "PostgreSQL".
func (d Dialect) String() string {
	switch d {
	case PostgreSQL:
		return "PostgreSQL"
	case MySQL:
		return "MySQL"
	case SQLite:
		return "SQLite"
	default:
		return fmt.Sprintf("Dialect(%d)", int(d))
	}
}

// readCommitted returns the isolation level at which each statement sees all that is committed, and nothing else.
func (d Dialect) readCommitted() sql.IsolationLevel {
	if d == SQLite {
		return sql.LevelDefault // it has only one level, and some of its drivers refuse any name for that
	}
	return sql.LevelReadCommitted
}

// commitsAfterRollback reports whether COMMIT succeeds in a transaction that the database has already rolled back.
// MySQL does that after a deadlock. The others return an error.
func (d Dialect) commitsAfterRollback() bool { return d == MySQL }

// ensureBusyTimeout makes the connection of tx wait while another one holds a lock. Only SQLite does not do so by default.
func (d Dialect) ensureBusyTimeout(ctx context.Context, tx *sql.Tx) error {
	if d != SQLite {
		return nil
	}
	var milliseconds int
	if err := tx.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&milliseconds); err != nil {
		return err
	}
	if milliseconds > 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, "PRAGMA busy_timeout = 10000")
	return err
}

// refuseDirtyReads returns an error if tx can see rows that are not committed. On SQLite, no isolation level prevents that.
func (d Dialect) refuseDirtyReads(ctx context.Context, tx *sql.Tx) error {
	if d != SQLite {
		return nil
	}
	var readsUncommitted bool
	if err := tx.QueryRowContext(ctx, "PRAGMA read_uncommitted").Scan(&readsUncommitted); err != nil {
		return err
	}
	if readsUncommitted {
		return fmt.Errorf("%w: the connection has the pragma read_uncommitted, so Check could answer wrongly", rocketmq.ErrUnsupported)
	}
	return nil
}
