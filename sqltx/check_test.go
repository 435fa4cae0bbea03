package sqltx_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// startSend begins a Send of "credit" whose work is "debit", and returns while its transaction is open.
func startSend(t *testing.T, ctx context.Context, s sender) (work pause, wait func() error) {
	work = newPause()
	wait = inBackground(func() error {
		_, err := s.send(ctx, "credit", work.after(does("debit")))
		return err
	})
	work.await(t)
	return work, wait
}

// stallSend begins the same Send, and returns when its half message is stored and its transaction is about to begin.
func stallSend(t *testing.T, ctx context.Context, s sender) (stall pause, wait func() error) {
	require.NoError(t, s.log.CreateTables(ctx)) // so that Send does not begin by looking for them
	stall = newPause()
	s.hooks.beforeNextBegin(stall.hold)
	wait = inBackground(func() error {
		_, err := s.send(ctx, "credit", does("debit"))
		return err
	})
	stall.await(t)
	return stall, wait
}

// The race, in its first order: the transaction is open when a check reaches another instance.
func TestACheckWaitsForAnOpenTransaction(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		for want, workResult := range map[producer.TxState]error{producer.TxCommit: nil, producer.TxRollback: errWork} {
			b := newBroker(t)
			work, sent := startSend(t, d.ctx, b.newSender(d.newInstance()))
			half := b.onlyHalf()

			other := d.newInstance()
			var answer producer.TxState
			checked := inBackground(func() (err error) {
				answer, err = other.log.Check(d.ctx, half)
				return err
			})
			d.awaitWaiting(other)
			work.end(workResult)

			require.ErrorIs(t, sent(), workResult)
			require.NoError(t, checked())
			assert.Equal(t, want, answer)
		}
		assert.Equal(t, []string{"debit"}, d.workDone())
	})
}

// The same, from end to end. The broker hears only from the other instance, as when the sender crashes after its commit.
func TestAMessageIsDeliveredWhoseCheckCameBeforeItsCommit(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		b.Faults.AllowAny()
		crashing := b.newSender(d.newInstance())
		work, sent := startSend(t, d.ctx, crashing)
		cutShort, cancel := context.WithCancel(d.ctx)
		cancel()
		require.Error(t, crashing.producer.Close(cutShort))

		other := b.newSender(d.newInstance())
		b.checkUntil("a check on the other instance", func() bool { return d.areWaiting(other.instance) })
		require.Len(t, b.undecided(), 1)
		work.end(nil)

		require.NoError(t, sent())
		b.checkUntilSettled()
		assert.Equal(t, []string{"debit"}, d.workDone())
		assert.Contains(t, b.delivered(), "credit")
		assert.ErrorContains(t, b.Faults.Await("end transaction"), "is left to a check")
	})
}

// The race, in its second order: a check comes after the half message, and before the transaction has begun.
func TestATransactionCannotCommitAfterItsCheck(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		slow := b.newSender(d.newInstance())
		stall, sent := stallSend(t, d.ctx, slow)

		b.newSender(d.newInstance())
		b.checkUntilSettled()
		stall.end(nil)

		requireRolledBack(t, sent())
		assert.ErrorContains(t, sent(), "before its transaction could begin")
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.delivered())
	})
}

func TestAnEarlyPruneDoesNotLetARolledBackMessageCommit(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		stall, sent := stallSend(t, d.ctx, b.newSender(d.newInstance()))
		require.Equal(t, producer.TxRollback, d.check(b.onlyHalf()))
		d.ageRecords(23 * time.Hour)
		_, err := d.log.Prune(d.ctx, time.Minute)
		require.NoError(t, err)
		stall.end(nil)
		requireRolledBack(t, sent())
		assert.Empty(t, d.workDone())
	})
}

// After so long, the record of a check might have been pruned.
func TestASendThatHasStalledTooLongDoesNotBegin(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.log.SetStallLimit(-time.Hour)
		_, err := newBroker(t).newSender(d.instance).send(d.ctx, "credit", does("debit"))
		requireRolledBack(t, err)
		assert.ErrorContains(t, err, "could not begin for")
		assert.Empty(t, d.workDone())
	})
}

// The second order, with the two at the same moment: the transaction begins while the check is about to commit its rollback.
func TestATransactionWaitsForAnOpenCheck(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		slow := b.newSender(d.newInstance())
		stall, sent := stallSend(t, d.ctx, slow)

		d.hooks.insteadOfNextCommit(func(tx hookedTx) error {
			stall.end(nil)
			d.awaitWaiting(slow.instance)
			return tx.Tx.Commit()
		})
		assert.Equal(t, producer.TxRollback, d.check(b.onlyHalf()))
		requireRolledBack(t, sent())
		assert.Empty(t, d.workDone())
		assert.Empty(t, b.delivered())
	})
}

func TestACheckOfAHungTransactionAnswersUnknownAndHarmsNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		other := d.newImpatientInstance()
		require.NoError(t, other.log.CreateTables(d.ctx))
		work, sent := startSend(t, d.ctx, b.newSender(d.newInstance()))
		half := b.onlyHalf()

		state, err := other.log.Check(d.ctx, half)
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorContains(t, err, half.ID)
		assert.Regexp(t, "its transaction may still be open|database is locked", err)
		require.NoError(t, d.ctx.Err(), "Check has given up by itself")
		if d.dialect == sqltx.MySQL {
			assert.Zero(t, d.waitingInServer(), "the server has stopped waiting too")
		}

		work.end(nil)
		require.NoError(t, sent())
		assert.Equal(t, producer.TxCommit, d.check(half))
	})
}

// A lock timeout ends the wait while the context lives on. The record that is not yet committed must then not be seen.
func TestACheckWhoseLockTimesOutAnswersUnknown(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		other := d.newInstanceWithLockTimeout()
		work, sent := startSend(t, d.ctx, b.newSender(d.newInstance()))
		state, err := other.log.Check(d.ctx, b.onlyHalf())
		assert.Equal(t, producer.TxUnknown, state)
		assert.Regexp(t, "(?i)lock", err)
		work.end(errWork)
		requireRolledBack(t, sent())
	})
}

func TestACheckAnswersRollbackOnlyOnceThatIsCommitted(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		m := received("A1")
		d.hooks.insteadOfNextCommit(loseRequest)
		state, err := d.log.Check(d.ctx, m)
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorIs(t, err, errConnection)

		d.hooks.unreachable.Store(true)
		state, err = d.log.Check(d.ctx, m)
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorIs(t, err, errConnection)

		d.hooks.unreachable.Store(false)
		assert.Equal(t, producer.TxRollback, d.check(m))
		assert.Equal(t, []string{"rollback"}, d.column("SELECT outcome FROM rocketmq_records"))
	})
}

func TestChecksAtTheSameMomentAllAnswerRollback(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		work, sent := startSend(t, d.ctx, b.newSender(d.newInstance()))
		half := b.onlyHalf()
		others := []*instance{d.newInstance(), d.newInstance(), d.newInstance()}
		var checks errgroup.Group
		for _, other := range others {
			checks.Go(func() error {
				state, err := other.log.Check(d.ctx, half)
				assert.Equal(t, producer.TxRollback, state)
				return err
			})
		}
		d.awaitWaiting(others...)
		work.end(errWork)
		requireRolledBack(t, sent())
		require.NoError(t, checks.Wait())
	})
}

func TestACheckSettlesALostDecision(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		s := b.newSender(d.instance)
		b.loseNextDecision()
		_, err := s.send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		require.Empty(t, b.delivered())
		b.checkUntilSettled()
		assert.Equal(t, []string{"credit"}, b.delivered())
	})
}

func TestACheckOfACommittedMessageWritesNothing(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		result, err := newBroker(t).newSender(d.instance).send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		require.EqualValues(t, 1, d.hooks.inserts.Load())
		assert.Equal(t, producer.TxCommit, d.check(received(result.ID)))
		assert.EqualValues(t, 1, d.hooks.inserts.Load())
	})
}

func TestAHandledMessageIsNotASentOne(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		m := received("A1")
		require.NoError(t, d.log.Once("billing", handles("credit"))(d.ctx, m))
		assert.Equal(t, producer.TxRollback, d.check(m))
	})
}

func TestACheckDoesNotGuessAtADamagedRecord(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.exec("INSERT INTO rocketmq_records VALUES ('A1', '', 'maybe', 1)")
		state, err := d.log.Check(d.ctx, received("A1"))
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorContains(t, err, `unknown outcome "maybe"`)
	})
}

func TestCheckRefusesAMessageWithNoID(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engines()[0])
	d.createTables()
	for _, m := range []*rocketmq.Received{nil, {}} {
		state, err := d.log.Check(d.ctx, m)
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
	}
}
