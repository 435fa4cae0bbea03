package sqltx_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

const day = 24 * time.Hour

// addRecords adds the records of sent messages, two in each millisecond from a time on. Their ids are name-0, name-1 and so on.
func (d *database) addRecords(name string, count int, from time.Time) {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("('%s-%d', '', 'commit', %d)", name, i, from.UnixMilli()+int64(i/2))
	}
	d.exec("INSERT INTO rocketmq_records VALUES " + strings.Join(rows, ", "))
}

// ageRecords makes all records a little more than age older.
func (d *database) ageRecords(age time.Duration) {
	d.exec(fmt.Sprint("UPDATE rocketmq_records SET recorded_at = recorded_at - ", age.Milliseconds()+1))
}

func (d *database) recordedIDs() []string {
	return d.column("SELECT message_id FROM rocketmq_records ORDER BY message_id")
}

func TestPruneDeletesOnlyOldRecordsAndInSteps(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.addRecords("older", 1, time.Now().Add(-9*day)) // so that a step ends between two records of one millisecond
		d.addRecords("old", 2500, time.Now().Add(-8*day))
		d.addRecords("young", 1, time.Now().Add(-6*day))
		require.NoError(t, d.log.Once("billing", handles("credit"))(d.ctx, received("new")))

		deleted, err := d.log.Prune(d.ctx, 7*day)
		require.NoError(t, err)
		assert.EqualValues(t, 2501, deleted)
		assert.EqualValues(t, 3, d.hooks.deletes.Load())
		assert.Equal(t, []string{"new", "young-0"}, d.recordedIDs())

		deleted, err = d.log.Prune(d.ctx, 7*day)
		require.NoError(t, err)
		assert.Zero(t, deleted)
	})
}

func TestPruneDeletesEveryKindOfRecord(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		b := newBroker(t)
		_, err := b.newSender(d.instance).send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		require.Equal(t, producer.TxRollback, d.check(received("A1")))
		require.NoError(t, d.log.Once("billing", handles("credit"))(d.ctx, received("A2")))

		deleted, err := d.log.Prune(d.ctx, time.Hour)
		require.NoError(t, err)
		require.Zero(t, deleted)
		d.ageRecords(day)
		deleted, err = d.log.Prune(d.ctx, time.Hour)
		require.NoError(t, err)
		assert.EqualValues(t, 3, deleted)
	})
}

func TestACheckDoesNotRollBackAMessageWhoseRecordMayBePruned(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		sentAt := time.Now().Add(-2 * time.Hour)
		d.addRecords("pruned", 1, sentAt)
		_, err := d.log.Prune(d.ctx, time.Hour)
		require.NoError(t, err)
		// A later Prune that finds only older records must not make Check forget.
		d.addRecords("from a slow clock", 1, sentAt.Add(-time.Hour))
		_, err = d.log.Prune(d.ctx, time.Hour)
		require.NoError(t, err)

		state, err := d.newInstance().log.Check(d.ctx, &rocketmq.Received{ID: "pruned-0", BornAt: sentAt})
		assert.Equal(t, producer.TxUnknown, state)
		assert.ErrorContains(t, err, "Prune may have deleted one")
		assert.Empty(t, d.recordedIDs())

		newer := &rocketmq.Received{ID: "never committed", BornAt: sentAt.Add(time.Millisecond)}
		assert.Equal(t, producer.TxRollback, d.check(newer))
	})
}

func TestPruneCountsWhatItDeletedBeforeItsContextEnded(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.addRecords("old", 2500, time.Now().Add(-8*day))
		ctx, cancel := context.WithCancel(d.ctx)
		defer cancel()
		pruner := d.newInstance()
		var cancelAfterAStep func(context.Context) error
		cancelAfterAStep = func(context.Context) error {
			if pruner.hooks.deletes.Load() > 0 {
				cancel()
				return ctx.Err()
			}
			pruner.hooks.beforeNextBegin(cancelAfterAStep)
			return nil
		}
		pruner.hooks.beforeNextBegin(cancelAfterAStep)

		deleted, err := pruner.log.Prune(ctx, 7*day)
		require.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, 1000, deleted)
		assert.Len(t, d.recordedIDs(), 1500)
	})
}

func TestPruneDoesNotWaitForAnOpenTransaction(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		if d.dialect == sqltx.SQLite {
			t.Skip("SQLite has one writer at a time")
		}
		d.addRecords("old", 2500, time.Now().Add(-8*day))
		d.addRecords("young", 100, time.Now().Add(-day))
		work, sent := startSend(t, d.ctx, newBroker(t).newSender(d.instance))
		deleted, err := d.newInstanceWithLockTimeout().log.Prune(d.ctx, 7*day)
		assert.NoError(t, err)
		assert.EqualValues(t, 2500, deleted)
		work.end(nil)
		require.NoError(t, sent())
	})
}

func TestInstancesMayPruneAtTheSameMoment(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.addRecords("old", 2500, time.Now().Add(-8*day))
		var total atomic.Int64
		var calls errgroup.Group
		for range 3 {
			pruner := d.newInstance()
			calls.Go(func() error {
				deleted, err := pruner.log.Prune(d.ctx, 7*day)
				total.Add(deleted)
				return err
			})
		}
		require.NoError(t, calls.Wait())
		assert.EqualValues(t, 2500, total.Load())
		assert.Empty(t, d.recordedIDs())
	})
}

func TestPruneRefusesAnAgeThatIsUnsetOrHasNoUnit(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engines()[0])
	d.createTables()
	d.addRecords("young", 1, time.Now().Add(-time.Second))
	for _, olderThan := range []time.Duration{0, -time.Hour, 7, 7 * 24 * 3600} {
		_, err := d.log.Prune(d.ctx, olderThan)
		assert.ErrorIs(t, err, rocketmq.ErrInvalid)
	}
	assert.Len(t, d.recordedIDs(), 1)
}
