package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/consumer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// handles returns work for Once that adds a row with that name.
func handles(name string) func(context.Context, *sql.Tx, *rocketmq.Received) error {
	return ignoringMessage(does(name))
}

func ignoringMessage(work func(context.Context, *sql.Tx) error) func(context.Context, *sql.Tx, *rocketmq.Received) error {
	return func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Received) error { return work(ctx, tx) }
}

func TestOnceRunsTheWorkOnceForEachGroupAndMessage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		// A database's text comparison would take some of these for equal, and a query built from text would break on others.
		keys := []string{"a", "A", "a ", "á", "订单", "😀", "😁", `'); DROP TABLE work; --`, `\`, "?", "$1",
			strings.Repeat("x", 254) + "1", strings.Repeat("x", 254) + "2"}
		for range 2 {
			for _, key := range keys {
				require.NoError(t, d.log.Once("billing", handles("by id"))(d.ctx, received(key)))
				require.NoError(t, d.log.Once(key, handles("by group"))(d.ctx, received("A1")))
			}
			require.Len(t, d.workDone(), 2*len(keys))
		}
	})
}

func TestOnceReturnsTheErrorOfTheWorkAndKeepsNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		m := received("A1")
		failure := &consumer.Failure{Err: errWork, DeadLetter: true}
		err := d.log.Once("billing", func(ctx context.Context, tx *sql.Tx, got *rocketmq.Received) error {
			assert.Same(t, m, got)
			require.NoError(t, does("failed")(ctx, tx))
			return failure
		})(d.ctx, m)
		require.Same(t, failure, err)

		panics := d.log.Once("billing", func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Received) error {
			require.NoError(t, does("panicked")(ctx, tx))
			panic("boom")
		})
		require.PanicsWithValue(t, "boom", func() { _ = panics(d.ctx, m) })
		require.Zero(t, d.db.Stats().InUse)

		require.NoError(t, d.log.Once("billing", handles("retried"))(d.ctx, m))
		assert.Equal(t, []string{"retried"}, d.workDone())
	})
}

func TestMembersWithTheSameMessageAtTheSameMomentAllSucceed(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		for id, firstResult := range map[string]error{"first commits": nil, "first fails": errWork} {
			m := received(id)
			work := newPause()
			first := inBackground(func() error {
				return d.newInstance().log.Once("billing", ignoringMessage(work.after(does(id+": first"))))(d.ctx, m)
			})
			work.await(t)
			others := []*instance{d.newInstance(), d.newInstance(), d.newInstance()}
			var calls errgroup.Group
			for _, other := range others {
				calls.Go(func() error { return other.log.Once("billing", handles(id+": other"))(d.ctx, m) })
			}
			d.awaitWaiting(others...)
			work.end(firstResult)
			require.ErrorIs(t, first(), firstResult)
			require.NoError(t, calls.Wait())
		}
		assert.Equal(t, []string{"first commits: first", "first fails: other"}, d.workDone())
	})
}

// If the second member succeeded here, the broker would forget a message whose work then rolls back.
func TestAMemberThatCannotWaitForTheFirstFails(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		m := received("A1")
		work := newPause()
		first := inBackground(func() error { return d.log.Once("billing", ignoringMessage(work.after(does("first"))))(d.ctx, m) })
		work.await(t)
		assert.Error(t, d.newInstanceWithLockTimeout().log.Once("billing", handles("second"))(d.ctx, m))
		work.end(errWork)
		require.ErrorIs(t, first(), errWork)
		assert.Empty(t, d.workDone())
	})
}

func TestTheRetryAfterAFailedCommitDoesTheWorkOnlyIfNeeded(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		for id, commit := range map[string]func(hookedTx) error{"committed": loseAnswer, "lost": loseRequest} {
			handle := d.log.Once("billing", handles(id))
			d.hooks.insteadOfNextCommit(commit)
			require.ErrorIs(t, handle(d.ctx, received(id)), errConnection)
			require.NoError(t, handle(d.ctx, received(id)))
		}
		assert.Equal(t, []string{"committed", "lost"}, d.workDone())
	})
}

func TestAFailureThatPassesAtOnceDoesNotFailTheMessage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.hooks.beforeNextBegin(func(context.Context) error { return errConnection })
		require.NoError(t, d.log.Once("billing", handles("credit"))(d.ctx, received("A1")))
		assert.Equal(t, []string{"credit"}, d.workDone())
	})
}

func TestOnceNoticesARollbackThatTheWorkIgnored(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		err := d.log.Once("billing", func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Received) error {
			require.NoError(t, does("credit")(ctx, tx))
			d.loseTransaction(ctx, tx)
			return nil
		})(d.ctx, received("A1"))
		require.Error(t, err)
		assert.Empty(t, d.workDone())
	})
}

func TestARedrivenDeadLetterRunsAndASecondRedriveDoesNot(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		var isMended atomic.Bool
		var finished atomic.Int32
		handle := d.newInstance().log.Once(b.Group, func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Received) error {
			if err := does("credit")(ctx, tx); err != nil || isMended.Load() {
				return err
			}
			return errWork
		})
		b.Push(consumer.PushOptions{MaxAttempts: 2}, func(ctx context.Context, m *rocketmq.Received) error {
			err := handle(ctx, m)
			if err == nil {
				finished.Add(1)
			}
			return err
		})
		b.Send(1)
		b.AwaitDeadLetters(1)
		require.Empty(t, d.workDone())

		isMended.Store(true)
		letter := b.Mock.DeadLetters(b.Group)[0]
		for redrives := range int32(2) {
			require.NoError(t, b.Admin().Redrive(b.Ctx, b.Group, letter))
			b.checkUntil("the redriven message", func() bool { return finished.Load() > redrives })
			assert.Equal(t, []string{"credit"}, d.workDone())
		}
	})
}

func TestOnceRefusesKeysThatADatabaseWouldChange(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engines()[0])
	d.createTables()
	for key, cause := range map[string]string{
		"":                       "is empty",
		strings.Repeat("x", 256): "has 256 bytes, and the limit is 255",
		"a\x00b":                 `"a\x00b" is not UTF-8`,
		"a\xffb":                 `"a\xffb" is not UTF-8`,
	} {
		err := d.log.Once(key, handles("credit"))(d.ctx, received("A1"))
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
		assert.ErrorContains(t, err, fmt.Sprint("the group of Once ", cause))
		err = d.log.Once("billing", handles("credit"))(d.ctx, received(key))
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
		assert.ErrorContains(t, err, fmt.Sprint("the message's id ", cause))
	}
	assert.ErrorContains(t, d.log.Once("billing", nil)(d.ctx, received("A1")), "the work of Once is nil")
	assert.Empty(t, d.workDone())
}

func TestASQLiteConnectionKeepsItsOwnBusyTimeout(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engine{dialect: sqltx.SQLite, settings: "_pragma=busy_timeout(1234)"})
	d.db.SetMaxOpenConns(1)
	d.createTables()
	assert.Equal(t, []string{"1234"}, d.column("PRAGMA busy_timeout"))
}
