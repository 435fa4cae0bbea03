package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/mockbroker"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

func TestSendCommitsTheWorkAndThenTheMessage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		result, err := b.newSender(d.instance).send(d.ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
			assert.Len(t, b.undecided(), 1, "the half message is stored before the work")
			assert.Empty(t, b.delivered())
			return does("debit")(ctx, tx)
		})
		require.NoError(t, err)
		assert.Equal(t, []string{"debit"}, d.workDone())
		assert.Equal(t, []string{"credit"}, b.delivered())
		assert.Equal(t, producer.TxCommit, d.check(received(result.ID)))
	})
}

func TestSendRollsBothBackIfTheWorkFails(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
			require.NoError(t, does("debit")(ctx, tx))
			return errWork
		})
		requireRolledBack(t, err)
		assert.ErrorIs(t, err, errWork)
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.undecided())
		assert.Empty(t, b.delivered())
	})
}

func TestAnUnknownOutcomeInsideTheWorkIsNotThatOfSend(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		workErr := fmt.Errorf("%w: %w", errWork, rocketmq.ErrOutcomeUnknown)
		_, err := newBroker(t).newSender(d.instance).send(d.ctx, "credit", func(context.Context, *sql.Tx) error { return workErr })
		requireRolledBack(t, err)
		assert.ErrorIs(t, err, errWork)
	})
}

func TestAPanicInTheWorkCommitsNothingAndFreesTheConnection(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
			require.NoError(t, does("debit")(ctx, tx))
			panic("boom")
		})
		require.ErrorContains(t, err, "boom")
		require.Zero(t, d.db.Stats().InUse)
		b.checkUntilSettled()
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.delivered())
	})
}

func TestTheWorkDoesNotRunWithoutAHalfMessage(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		b.Faults.AllowAny()
		fault := b.Mock.Broker(0).Inject(mockbroker.Fault{Op: mockbroker.Send, Effect: mockbroker.LoseReply})
		ctx, cancel := context.WithCancel(d.ctx)
		defer cancel()
		sent := inBackground(func() error {
			_, err := b.newSender(d.instance).send(ctx, "credit", does("debit"))
			return err
		})
		b.Await("the half message", func() bool { return len(b.undecided()) == 1 })
		cancel()
		require.ErrorIs(t, sent(), context.Canceled)
		assert.NotErrorIs(t, sent(), rocketmq.ErrOutcomeUnknown, "the half message may be stored, but the database has not committed")

		fault.Clear()
		b.checkUntilSettled()
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.delivered())
	})
}

func TestSendRollsTheMessageBackIfTheDatabaseIsAway(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		d.hooks.unreachable.Store(true)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", does("debit"))
		requireRolledBack(t, err)
		assert.ErrorIs(t, err, errConnection)
		assert.Empty(t, b.undecided())
		assert.Empty(t, b.delivered())
	})
}

func TestSendFindsOutThatAFailedCommitWorked(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		b.Faults.Allow("local transaction")
		d.hooks.insteadOfNextCommit(loseAnswer)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		assert.Equal(t, []string{"debit"}, d.workDone())
		assert.Equal(t, []string{"credit"}, b.delivered())
		assert.ErrorIs(t, b.Faults.Await("local transaction"), errConnection)
	})
}

func TestSendFindsOutThatAFailedCommitDidNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		d.hooks.insteadOfNextCommit(loseRequest)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", does("debit"))
		requireRolledBack(t, err)
		assert.ErrorIs(t, err, errConnection)
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.undecided())
		assert.Empty(t, b.delivered())
	})
}

func TestACheckSettlesACommitWhoseOutcomeIsUnknown(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		s := b.newSender(d.instance)
		for name, commit := range map[string]func(hookedTx) error{"committed": loseAnswer, "lost": loseRequest} {
			d.hooks.insteadOfNextCommit(func(tx hookedTx) error {
				d.hooks.unreachable.Store(true)
				return commit(tx)
			})
			_, err := s.send(d.ctx, name, does(name))
			require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
			require.ErrorIs(t, err, errConnection)
			d.hooks.unreachable.Store(false)
		}
		require.Len(t, b.undecided(), 2)
		b.checkUntilSettled()
		assert.Equal(t, []string{"committed"}, d.workDone())
		assert.Equal(t, []string{"committed"}, b.delivered())
	})
}

// The client has given up on its COMMIT, but that is still on its way, and arrives later.
func TestSendDoesNotRollBackACommitThatIsStillOnItsWay(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		s := b.newSender(d.newImpatientInstance())
		require.NoError(t, s.log.CreateTables(d.ctx))
		commitLate := s.hooks.delayNextCommit()
		_, err := s.send(d.ctx, "credit", does("debit"))
		require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

		require.NoError(t, commitLate())
		b.checkUntilSettled()
		assert.Equal(t, []string{"debit"}, d.workDone())
		assert.Equal(t, []string{"credit"}, b.delivered())
	})
}

func TestACommitThatTheDatabaseRefusesIsAPlainRollback(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		if d.dialect == sqltx.MySQL {
			t.Skip("MySQL checks no constraint at the commit")
		}
		d.exec("CREATE TABLE accounts (id INTEGER PRIMARY KEY)")
		d.exec("CREATE TABLE debits (account INTEGER REFERENCES accounts (id) DEFERRABLE INITIALLY DEFERRED)")
		b := newBroker(t)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO debits VALUES (7)")
			require.NoError(t, err)
			return nil
		})
		requireRolledBack(t, err)
		assert.Regexp(t, "(?i)foreign key", err)
		assert.Empty(t, b.undecided())
		assert.Empty(t, b.delivered())
	})
}

func TestAContextThatEndsInTheWorkRollsBothBack(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		s := b.newSender(d.newInstance())
		for _, workErr := range []error{nil, context.Canceled} {
			ctx, cancel := context.WithCancel(d.ctx)
			_, err := s.send(ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
				require.NoError(t, does("debit")(ctx, tx))
				cancel()
				b.Await("database/sql to roll back", func() bool { return s.db.Stats().InUse == 0 })
				return workErr
			})
			cancel()
			requireRolledBack(t, err)
			assert.ErrorIs(t, err, context.Canceled)
		}
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.undecided())
		assert.Empty(t, b.delivered())
	})
}

func TestTheMessageFollowsWorkThatEndsTheTransactionItself(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		b.Faults.Allow("local transaction")
		s := b.newSender(d.instance)
		send := func(name string, end func(*sql.Tx) error, result error) error {
			_, err := s.send(d.ctx, name, func(ctx context.Context, tx *sql.Tx) error {
				require.NoError(t, does(name)(ctx, tx))
				require.NoError(t, end(tx))
				return result
			})
			return err
		}
		require.NoError(t, send("commits", (*sql.Tx).Commit, nil))
		require.NoError(t, send("commits and fails", (*sql.Tx).Commit, errWork))
		err := send("rolls back", (*sql.Tx).Rollback, nil)
		requireRolledBack(t, err)
		assert.ErrorContains(t, err, "the work must not commit or roll back")

		want := []string{"commits", "commits and fails"}
		assert.Equal(t, want, d.workDone())
		assert.Equal(t, want, b.delivered())
		assert.Len(t, b.Faults.Of("local transaction"), 2)
	})
}

// loseTransaction makes the database roll tx back, by a statement whose error it ignores.
func (d *database) loseTransaction(ctx context.Context, tx *sql.Tx) {
	switch d.dialect {
	case sqltx.PostgreSQL:
		_, err := tx.ExecContext(ctx, "SELECT 1/0")
		require.Error(d.t, err)
	case sqltx.SQLite:
		_, err := tx.ExecContext(ctx, "INSERT OR ROLLBACK INTO work (name) VALUES (NULL)")
		require.Error(d.t, err)
	case sqltx.MySQL:
		d.loseDeadlock(ctx, tx)
	}
}

// loseDeadlock puts tx in a deadlock with a larger transaction. MySQL rolls the smaller one back.
func (d *database) loseDeadlock(ctx context.Context, tx *sql.Tx) {
	d.exec("CREATE TABLE locks (id INTEGER PRIMARY KEY)")
	larger, err := d.db.BeginTx(ctx, nil)
	require.NoError(d.t, err)
	lock := func(tx *sql.Tx, id int) error {
		_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO locks VALUES (%d)", id))
		return err
	}
	for id := range 50 {
		require.NoError(d.t, lock(larger, id))
	}
	require.NoError(d.t, lock(tx, 100))
	wait := inBackground(func() error { return lock(larger, 100) })
	require.ErrorContains(d.t, lock(tx, 0), "Deadlock")
	require.NoError(d.t, wait())
	require.NoError(d.t, larger.Rollback())
}

func TestSendNoticesARollbackThatTheWorkIgnored(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", func(ctx context.Context, tx *sql.Tx) error {
			require.NoError(t, does("debit")(ctx, tx))
			d.loseTransaction(ctx, tx)
			return nil
		})
		requireRolledBack(t, err)
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.delivered())
	})
}

// At serializable too, the Log's own statements must not make unrelated transactions fail.
func TestUnrelatedCallsDoNotFailEachOther(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		const callers, rounds = 4, 10
		b := newBroker(t)
		s := b.newSender(d.instance)
		handle := d.log.Once("billing", handles("handled"))
		var calls errgroup.Group
		for caller := range callers {
			calls.Go(func() error {
				for round := range rounds {
					result, err := s.send(d.ctx, "credit", does("sent"))
					if err != nil {
						return err
					}
					if err := handle(d.ctx, received(result.ID)); err != nil {
						return err
					}
					if _, err := d.log.Check(d.ctx, received(fmt.Sprint("lost-", caller, "-", round))); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(t, calls.Wait())
		assert.Len(t, d.workDone(), 2*callers*rounds)
		assert.Len(t, b.delivered(), callers*rounds)
	})
}

func TestOneConnectionIsEnough(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.db.SetMaxOpenConns(1)
		b := newBroker(t)
		d.hooks.insteadOfNextCommit(loseRequest)
		s := b.newSender(d.instance)
		_, err := s.send(d.ctx, "lost", does("lost"))
		requireRolledBack(t, err)
		result, err := s.send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		assert.Equal(t, producer.TxCommit, d.check(received(result.ID)))
		handle := d.log.Once("billing", handles("credit"))
		require.NoError(t, handle(d.ctx, received(result.ID)))
		require.NoError(t, handle(d.ctx, received(result.ID)))
		assert.Equal(t, []string{"credit", "debit"}, d.workDone())
	})
}

func TestSendRefusesBadArguments(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engines()[0])
	d.createTables()
	b := newBroker(t)
	p := b.newSender(d.instance).producer
	msg := harness.Text(b.Topic, "credit")
	for cause, send := range map[string]func() (producer.Result, error){
		"the producer is nil": func() (producer.Result, error) { return d.log.Send(d.ctx, nil, msg, does("debit")) },
		"the work is nil":     func() (producer.Result, error) { return d.log.Send(d.ctx, p, msg, nil) },
		"message":             func() (producer.Result, error) { return d.log.Send(d.ctx, p, nil, does("debit")) },
		"CheckTransaction":    func() (producer.Result, error) { return d.log.Send(d.ctx, b.Feeder, msg, does("debit")) },
	} {
		_, err := send()
		assert.ErrorIs(t, err, rocketmq.ErrInvalid, cause)
		assert.ErrorContains(t, err, cause)
	}
	assert.Empty(t, d.workDone())
	assert.Empty(t, b.undecided())
}
