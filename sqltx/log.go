package sqltx

import (
	"cmp"
	"database/sql"
	"fmt"
	"regexp"
	"sync/atomic"

	"github.com/rocketmq/rocketmq"
)

// Options configure a Log.
type Options struct {
	// Dialect is the kind of the database. It has no default, so you must set it.
	Dialect Dialect
	// TablePrefix begins the name of each table. The default is "rocketmq_". It has at most 40 of the characters a-z,
	// 0-9 and _, and does not begin with a digit. It cannot name a schema, so the connection's settings choose that.
	TablePrefix string
}

// A Log holds the records of sent and handled messages, in tables of your database. It is safe for concurrent use,
// and any number of processes may share its tables. It starts no goroutine, and needs no closing.
//
// Your work runs at the isolation level that the database's connections have by default.
type Log struct {
	db         *sql.DB
	dialect    Dialect
	statements statements
	limits     limits
	// tablesAreChecked is set once the tables have been found, in a format that this release knows.
	tablesAreChecked atomic.Bool
}

const defaultTablePrefix = "rocketmq_"

// validTablePrefix allows only what needs no quoting, and means the same in each database. With the longest suffix,
// a name stays within the 63 bytes of PostgreSQL.
var validTablePrefix = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

// New returns a Log on db. It makes no request to the database. Its errors match [rocketmq.ErrInvalid].
//
// On SQLite, a connection with no busy timeout fails at once while another connection writes. The Log gives such a
// connection a busy timeout of 10 s when it uses it, and the connection keeps that setting. That comes too late if
// your transactions begin with BEGIN IMMEDIATE, so then set a busy timeout in the data source name.
func New(db *sql.DB, opts Options) (*Log, error) {
	if db == nil {
		return nil, invalid("the database is nil")
	}
	if opts.Dialect < PostgreSQL || opts.Dialect > SQLite {
		return nil, invalid("Options.Dialect must be PostgreSQL, MySQL or SQLite")
	}
	prefix := cmp.Or(opts.TablePrefix, defaultTablePrefix)
	if !validTablePrefix.MatchString(prefix) {
		const rule = "must have at most 40 of the characters a-z, 0-9 and _, and must not begin with a digit"
		return nil, invalid(fmt.Sprintf("Options.TablePrefix %.60q %s", prefix, rule))
	}
	return &Log{db: db, dialect: opts.Dialect, statements: newStatements(opts.Dialect, prefix), limits: defaultLimits}, nil
}

func invalid(cause string) error {
	return fmt.Errorf("%w: sqltx: %s", rocketmq.ErrInvalid, cause)
}
