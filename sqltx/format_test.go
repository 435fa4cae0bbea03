package sqltx_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// The samples in testdata/format1 are tables that the first release wrote. Never regenerate them. Each has the record
// of a sent message, of a rollback and of a handled message, and Prune has run on it.
var format1 = map[sqltx.Dialect]struct {
	file, sentID string
	prunedUntil  int64
}{
	sqltx.PostgreSQL: {"postgresql.sql", "C0000202662B7DE257AF9B8C6A790001", 1798692870457},
	sqltx.MySQL:      {"mysql.sql", "C0000202662B20F6CEF69B8C71960001", 1798692872281},
	sqltx.SQLite:     {"sqlite.db", "C0000202662B055E6E969B8C65030001", 1798692869059},
}

func TestTablesOfFormat1Open(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		const rolledBackID, handledID = "7F0000010001000000000000000000AA", "7F0000010001000000000000000000BB"
		sample := format1[d.dialect]
		content, err := os.ReadFile("testdata/format1/" + sample.file)
		require.NoError(t, err)
		if d.dialect == sqltx.SQLite {
			require.NoError(t, os.WriteFile(d.id, content, 0o600))
		} else {
			d.exec(string(content))
		}
		d.createTables()

		// With this born time, Check can answer only from a record.
		prunedUntil := time.UnixMilli(sample.prunedUntil)
		assert.Equal(t, producer.TxCommit, d.check(&rocketmq.Received{ID: sample.sentID, BornAt: prunedUntil}))
		assert.Equal(t, producer.TxRollback, d.check(&rocketmq.Received{ID: rolledBackID, BornAt: prunedUntil}))
		_, err = d.log.Check(d.ctx, &rocketmq.Received{ID: "PRUNED", BornAt: prunedUntil})
		assert.ErrorContains(t, err, "Prune may have deleted one")

		require.NoError(t, d.log.Once("billing", handles("a repeat"))(d.ctx, received(handledID)))
		require.NoError(t, d.log.Once("shipping", handles("another group"))(d.ctx, received(handledID)))
		_, err = newBroker(t).newSender(d.instance).send(d.ctx, "credit", does("debit"))
		require.NoError(t, err)
		assert.Equal(t, []string{"another group", "debit"}, d.workDone())
	})
}
