package sqltx_test

import (
	"database/sql"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// errorsOfEachCall returns the error of each method that uses the tables. None may have an effect.
func errorsOfEachCall(t *testing.T, d *database, i *instance) map[string]error {
	b := newBroker(t)
	errs := map[string]error{}
	_, errs["Send"] = b.newSender(i).send(d.ctx, "credit", does("debit"))
	assert.Empty(t, b.undecided())
	assert.Empty(t, b.delivered())

	var state producer.TxState
	state, errs["Check"] = i.log.Check(d.ctx, received("A1"))
	assert.Equal(t, producer.TxUnknown, state)
	errs["Once"] = i.log.Once("billing", handles("credit"))(d.ctx, received("A1"))
	_, errs["Prune"] = i.log.Prune(d.ctx, time.Hour)
	return errs
}

func TestMissingTablesGiveAnErrorThatNamesCreateTables(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		for method, err := range errorsOfEachCall(t, d, d.instance) {
			assert.ErrorContains(t, err, "rocketmq_meta does not exist: call CreateTables", method)
		}
		d.createTables()
		assert.Equal(t, producer.TxRollback, d.check(received("A1")), "the same Log works once they exist")
	})
}

func TestATableThatIsDroppedLaterGivesTheSameError(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.exec("DROP TABLE rocketmq_records")
		for method, err := range errorsOfEachCall(t, d, d.instance) {
			assert.ErrorContains(t, err, "rocketmq_records does not exist: call CreateTables", method)
		}

		earlier := received("A1")
		require.NoError(t, d.log.CreateTables(d.ctx))
		state, err := d.log.Check(d.ctx, earlier)
		assert.Equal(t, producer.TxUnknown, state, "its record may have been in the old table")
		assert.Error(t, err)
	})
}

func TestADatabaseThatIsAwayIsNotTakenForMissingTables(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		away := d.newInstance()
		away.hooks.unreachable.Store(true)
		errs := errorsOfEachCall(t, d, away)
		errs["CreateTables"] = away.log.CreateTables(d.ctx)
		for method, err := range errs {
			assert.ErrorIs(t, err, errConnection, method)
			assert.NotContains(t, err.Error(), "CreateTables", method)
		}
	})
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		d.exec("UPDATE rocketmq_meta SET format_version = 2")
		d.addRecords("old", 1, time.Now().Add(-8*day))
		require.ErrorIs(t, d.log.CreateTables(d.ctx), rocketmq.ErrUnsupported)
		for _, older := range []*instance{d.instance, d.newInstance()} {
			for method, err := range errorsOfEachCall(t, d, older) {
				assert.ErrorIs(t, err, rocketmq.ErrUnsupported, method)
				assert.ErrorContains(t, err, "has format 2", method)
			}
		}
		assert.Equal(t, []string{"old-0"}, d.recordedIDs())
		assert.Equal(t, []string{"2"}, d.column("SELECT format_version FROM rocketmq_meta"))
	})
}

func TestInstancesMayCreateTheTablesAtTheSameMoment(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		var calls errgroup.Group
		var instances []*instance
		for range 6 {
			i := d.newInstance()
			require.NoError(t, i.db.PingContext(d.ctx))
			instances = append(instances, i)
		}
		for _, i := range instances {
			calls.Go(func() error { return i.log.CreateTables(d.ctx) })
		}
		require.NoError(t, calls.Wait())
		assert.Equal(t, []string{"1"}, d.column("SELECT format_version FROM rocketmq_meta"))
	})
}

// On PostgreSQL and SQLite, a statement that creates something would wait here for the open transaction.
func TestCreateTablesOnlyReadsIfTheyExist(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		work, sent := startSend(t, d.ctx, newBroker(t).newSender(d.instance))
		assert.NoError(t, d.newInstanceWithLockTimeout().log.CreateTables(d.ctx))
		work.end(nil)
		require.NoError(t, sent())
	})
}

func TestCreateTablesFinishesWhatWasCutShort(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		statements := strings.SplitAfter(strings.TrimSpace(d.log.Schema()), ";\n")
		for _, statement := range statements[:len(statements)-1] {
			d.exec(statement)
		}
		_, err := d.log.Check(d.ctx, received("A1"))
		require.ErrorContains(t, err, "rocketmq_meta is empty: call CreateTables")
		require.NoError(t, d.log.CreateTables(d.ctx))
		assert.Equal(t, producer.TxRollback, d.check(received("A1")))
	})
}

func TestSchemaCreatesTheTablesAndCanBeRunAgain(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		d.exec(d.log.Schema())
		require.Equal(t, producer.TxRollback, d.check(received("A1")))
		d.exec(d.log.Schema())
		assert.Equal(t, []string{"A1"}, d.recordedIDs())
	})
}

func TestEachPrefixHasItsOwnTables(t *testing.T) {
	onEachEngine(t, func(t *testing.T, d *database) {
		for _, prefix := range []string{"", "shop_", "_", strings.Repeat("x", 40)} {
			log, err := sqltx.New(d.db, sqltx.Options{Dialect: d.dialect, TablePrefix: prefix})
			require.NoError(t, err)
			require.NoError(t, log.CreateTables(d.ctx))
			require.NoError(t, log.Once("billing", handles("credit"))(d.ctx, received("A1")))
		}
		assert.Len(t, d.workDone(), 4)
		assert.Equal(t, []string{"A1"}, d.column("SELECT message_id FROM shop_records"))
	})
}

func TestSQLiteWithDirtyReadsIsRefused(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, engine{dialect: sqltx.SQLite, settings: "cache=shared&_pragma=read_uncommitted(1)"})
	assert.ErrorContains(t, d.log.CreateTables(d.ctx), "read_uncommitted")
}

func TestTheWrongDialectIsNamed(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		for _, dialect := range []sqltx.Dialect{sqltx.PostgreSQL, sqltx.MySQL, sqltx.SQLite} {
			if dialect == d.dialect {
				continue
			}
			log, err := sqltx.New(d.db, sqltx.Options{Dialect: dialect})
			require.NoError(t, err)
			assert.ErrorContains(t, log.CreateTables(d.ctx), "look for the tables in "+dialect.String())
		}
	})
}

func TestNewRefusesBadOptions(t *testing.T) {
	t.Parallel()
	db := new(sql.DB) // New must not use it
	for _, prefix := range []string{"Shop_", " shop_", "shop_\n", "app.shop_", "shop-", "1shop_", "x;DROP TABLE y;", "{meta}", "表", strings.Repeat("x", 41)} {
		_, err := sqltx.New(db, sqltx.Options{Dialect: sqltx.SQLite, TablePrefix: prefix})
		assert.ErrorIs(t, err, rocketmq.ErrInvalid, prefix)
		assert.ErrorContains(t, err, "Options.TablePrefix", prefix)
	}
	for _, dialect := range []sqltx.Dialect{0, -1, sqltx.SQLite + 1} {
		_, err := sqltx.New(db, sqltx.Options{Dialect: dialect})
		assert.ErrorContains(t, err, "Options.Dialect must be", dialect)
	}
	_, err := sqltx.New(nil, sqltx.Options{Dialect: sqltx.SQLite})
	assert.ErrorContains(t, err, "the database is nil")
}

func TestThePackageImportsNoDriver(t *testing.T) {
	t.Parallel()
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), "database/sql")
	assert.NotRegexp(t, "pgx|mysql|sqlite", string(imports))
}
