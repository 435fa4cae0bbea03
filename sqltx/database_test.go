package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// A database belongs to one test. Its table "work" gets a row for each piece of work that commits.
type database struct {
	engine
	*instance // for the test's own statements, and for a test that needs only one

	t      testing.TB
	ctx    context.Context
	driver driver.Driver
	id     string // the name of the schema or database, or SQLite's file
	source string
}

// An instance stands for one process of a service. It has its own connections.
type instance struct {
	db    *sql.DB
	log   *sqltx.Log
	hooks *hooks
}

func newDatabase(t testing.TB, e engine) *database {
	d := &database{engine: e, t: t, ctx: testenv.Context(t)}
	d.driver, d.id, d.source = e.create(t)
	d.instance = d.newInstance()
	return d
}

// newInstance returns an instance that waits for an open transaction for as long as a test may take.
func (d *database) newInstance() *instance {
	i := d.connect(d.settings)
	i.log.SetWaits(testenv.Patience)
	return i
}

// newImpatientInstance returns an instance with the Log's own short waits. On SQLite it gets a short busy timeout,
// because SQLite waits for that whatever a context does.
func (d *database) newImpatientInstance() *instance {
	if d.dialect == sqltx.SQLite {
		return d.connect("_pragma=busy_timeout(20)")
	}
	return d.connect(d.settings)
}

// newInstanceWithLockTimeout returns an instance whose statements fail after a short wait for a lock.
func (d *database) newInstanceWithLockTimeout() (i *instance) {
	switch d.dialect {
	case sqltx.PostgreSQL:
		i = d.connect(d.settings, "lock_timeout=20")
	case sqltx.MySQL:
		return d.connect(d.settings, "innodb_lock_wait_timeout=1") // on MySQL, the Log's own wait is a lock timeout too
	default:
		i = d.connect("_pragma=busy_timeout(20)")
	}
	i.log.SetWaits(testenv.Patience)
	return i
}

func (d *database) connect(settings ...string) *instance {
	source := d.source
	for _, setting := range settings {
		if setting != "" {
			source += "&" + setting
		}
	}
	hooks := &hooks{}
	db := sql.OpenDB(hookedConnector{driver: d.driver, source: source, hooks: hooks})
	d.t.Cleanup(func() { require.NoError(d.t, db.Close()) })
	log, err := sqltx.New(db, sqltx.Options{Dialect: d.dialect})
	require.NoError(d.t, err)
	return &instance{db: db, log: log, hooks: hooks}
}

func (d *database) createTables() {
	require.NoError(d.t, d.log.CreateTables(d.ctx))
	d.exec("CREATE TABLE work (name VARCHAR(64) NOT NULL)")
}

func (d *database) exec(statement string) {
	d.t.Helper()
	_, err := d.db.ExecContext(d.ctx, statement)
	require.NoError(d.t, err)
}

// column returns the result of a query that has one column.
func (d *database) column(query string) (values []string) {
	d.t.Helper()
	rows, err := d.db.QueryContext(d.ctx, query)
	require.NoError(d.t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(d.t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(d.t, rows.Err())
	return values
}

// workDone returns the names of the work that has committed, in their order by name.
func (d *database) workDone() []string {
	d.t.Helper()
	return d.column("SELECT name FROM work ORDER BY name")
}

// check returns the answer of the test's own instance, which must have no error.
func (d *database) check(m *rocketmq.Received) producer.TxState {
	d.t.Helper()
	state, err := d.log.Check(d.ctx, m)
	require.NoError(d.t, err)
	return state
}

// awaitWaiting waits until each of these instances is held up by an open transaction that has its record.
func (d *database) awaitWaiting(instances ...*instance) {
	d.t.Helper()
	testenv.Await(d.t, "the instances to wait", func() bool { return d.areWaiting(instances...) })
}

// areWaiting is for instances that have inserted no record before. SQLite has no server to ask.
func (d *database) areWaiting(instances ...*instance) bool {
	if d.dialect == sqltx.SQLite {
		return !slices.ContainsFunc(instances, func(i *instance) bool { return i.hooks.inserts.Load() == 0 })
	}
	return d.waitingInServer() >= len(instances)
}

// waitingInServer counts the server's connections that wait for a record.
func (d *database) waitingInServer() int {
	query := "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = '%s'"
	if d.dialect == sqltx.MySQL {
		query = "SELECT id FROM information_schema.processlist WHERE info RLIKE '^INSERT|SHARE MODE' AND id <> CONNECTION_ID() AND db = '%s'"
	}
	return len(d.column(fmt.Sprintf(query, d.id)))
}

// does returns work for Send that adds a row with that name.
func does(name string) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO work (name) VALUES ('"+name+"')")
		return err
	}
}

var errWork = errors.New("the work fails")

// A pause holds work in its open transaction, until the test says how that work ends.
type pause struct {
	reached chan struct{}
	result  chan error
}

func newPause() pause { return pause{reached: make(chan struct{}), result: make(chan error, 1)} }

// after returns work that does first, and then waits.
func (p pause) after(first func(context.Context, *sql.Tx) error) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		if err := first(ctx, tx); err != nil {
			return err
		}
		return p.hold(ctx)
	}
}

func (p pause) hold(ctx context.Context) error {
	close(p.reached)
	select {
	case err := <-p.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p pause) await(t testing.TB) {
	t.Helper()
	select {
	case <-p.reached:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "the pause was not reached")
	}
}

func (p pause) end(result error) { p.result <- result }

// inBackground starts f, and returns a function that waits for its error.
func inBackground(f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return sync.OnceValue(func() error { return <-result })
}

// received returns a message that has just been sent.
func received(id string) *rocketmq.Received { return &rocketmq.Received{ID: id, BornAt: time.Now()} }
