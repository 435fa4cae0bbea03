package sqltx_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"sync/atomic"
)

// hooks let a test watch and break what an instance does in a real database.
type hooks struct {
	inserts     atomic.Int32 // statements that have tried to insert a record
	deletes     atomic.Int32 // statements that have deleted records
	unreachable atomic.Bool  // no transaction can begin
	nextBegin   atomic.Pointer[func(context.Context) error]
	nextCommit  atomic.Pointer[func(hookedTx) error]
}

var errConnection = errors.New("the connection broke")

// beforeNextBegin runs f once, before a transaction begins.
func (h *hooks) beforeNextBegin(f func(context.Context) error) { h.nextBegin.Store(&f) }

// insteadOfNextCommit runs f once, in place of the commit of a record.
func (h *hooks) insteadOfNextCommit(f func(hookedTx) error) { h.nextCommit.Store(&f) }

// delayNextCommit makes the next commit fail, and leaves its transaction open in the database until commitLate.
func (h *hooks) delayNextCommit() (commitLate func() error) {
	var open hookedTx
	h.insteadOfNextCommit(func(tx hookedTx) error {
		open = tx
		open.conn.isAbandoned.Store(true)
		return driver.ErrBadConn
	})
	return func() error { return errors.Join(open.Tx.Commit(), open.conn.fullConn.Close()) }
}

// loseAnswer is a commit that works, but seems to fail.
func loseAnswer(tx hookedTx) error { return errors.Join(tx.Tx.Commit(), errConnection) }

// loseRequest is a commit that does not reach the database.
func loseRequest(tx hookedTx) error { return errors.Join(tx.Rollback(), errConnection) }

type hookedConnector struct {
	driver driver.Driver
	source string
	hooks  *hooks
}

func (c hookedConnector) Driver() driver.Driver { return c.driver }

func (c hookedConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.source)
	if err != nil {
		return nil, err
	}
	return &hookedConn{fullConn: conn.(fullConn), hooks: c.hooks}, nil
}

// fullConn is what the connections of all three drivers are.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
}

type hookedConn struct {
	fullConn
	hooks       *hooks
	hasInserted bool        // a record, in the current transaction
	isAbandoned atomic.Bool // database/sql has given it up, but the database has not noticed
}

func (c *hookedConn) Close() error {
	if c.isAbandoned.Load() {
		return nil
	}
	return c.fullConn.Close()
}

func (c *hookedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if c.hooks.unreachable.Load() {
		return nil, errConnection
	}
	if hook := c.hooks.nextBegin.Swap(nil); hook != nil {
		if err := (*hook)(ctx); err != nil {
			return nil, err
		}
	}
	c.hasInserted = false
	tx, err := c.fullConn.BeginTx(ctx, opts)
	if err != nil {
		return nil, err
	}
	return hookedTx{tx, c}, nil
}

func (c *hookedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch {
	case strings.HasPrefix(query, "INSERT INTO rocketmq_records") && len(args) > 0:
		c.hasInserted = true
		c.hooks.inserts.Add(1)
	case strings.HasPrefix(query, "DELETE"):
		c.hooks.deletes.Add(1)
	}
	return c.fullConn.ExecContext(ctx, query, args)
}

type hookedTx struct {
	driver.Tx
	conn *hookedConn
}

func (tx hookedTx) Commit() error {
	if !tx.conn.hasInserted {
		return tx.Tx.Commit()
	}
	if hook := tx.conn.hooks.nextCommit.Swap(nil); hook != nil {
		return (*hook)(tx)
	}
	return tx.Tx.Commit()
}
