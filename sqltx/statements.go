package sqltx

import (
	"fmt"
	"strings"
	"time"
)

// formatVersion is the layout of the tables that this release creates. Every later release must open them.
const formatVersion = 1

// statements is all the SQL of one Log. The table prefix is the only text of the user in it.
type statements struct {
	metaTable, recordsTable string

	// schema creates what is missing. The format version comes last, so tables that have one are complete.
	schema []string

	countTables   string // takes a table's name; gives 1 if it exists, and otherwise 0
	selectVersion string

	insertRecord  string // takes id, group, outcome, time; adds no row, or fails, if id and group have a record
	selectOutcome string // takes id, group

	selectPrunedUntil string
	selectStepEnd     string // takes two times; gives the time of the last record of a step between them, or NULL
	raisePrunedUntil  string // takes the same time twice
	// deleteRecords takes three times. It deletes the records after the first, up to and including the second.
	// It keeps the rollback records from the third on.
	deleteRecords string
}

// recordsPerStep is how many records Prune deletes in one transaction. Those of the same millisecond go together.
const recordsPerStep = 1000

func newStatements(d Dialect, prefix string) statements {
	meta := prefix + "meta"
	records := prefix + "records"
	names := strings.NewReplacer(
		"{meta}", meta,
		"{records}", records,
		"{version}", fmt.Sprint(formatVersion),
		"{step}", fmt.Sprint(recordsPerStep),
	)
	expand := func(template string) string {
		statement := names.Replace(template)
		if d == PostgreSQL {
			return numberParameters(statement)
		}
		return statement
	}

	own := templatesByDialect[d]
	var schema []string
	for _, template := range own.schema {
		schema = append(schema, expand(template))
	}
	return statements{
		metaTable:     meta,
		recordsTable:  records,
		schema:        schema,
		countTables:   expand(own.countTables),
		selectVersion: expand("SELECT format_version FROM {meta}"),

		insertRecord: expand("INSERT INTO {records} (message_id, consumer_group, outcome, recorded_at) VALUES (?, ?, ?, ?)" +
			own.skipDuplicate),
		selectOutcome: expand("SELECT outcome FROM {records} WHERE message_id = ? AND consumer_group = ?"),

		selectPrunedUntil: expand("SELECT pruned_until FROM {meta}"),
		selectStepEnd: expand("SELECT MAX(recorded_at) FROM (SELECT recorded_at FROM {records} " +
			"WHERE recorded_at > ? AND recorded_at < ? ORDER BY recorded_at LIMIT {step}) AS step"),
		raisePrunedUntil: expand("UPDATE {meta} SET pruned_until = ? WHERE id = 1 AND pruned_until < ?"),
		deleteRecords: expand(own.deleteByTime +
			" WHERE recorded_at > ? AND recorded_at <= ? AND (outcome <> 'rollback' OR recorded_at < ?)"),
	}
}

// lockWithin returns a MySQL statement that waits for a record's lock, and fails after wait. It takes id and group.
// MySQL reads the first comment, and MariaDB the second.
func (s statements) lockWithin(wait time.Duration) string {
	return fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */ outcome FROM %s WHERE message_id = ? AND consumer_group = ? "+
		"LOCK IN SHARE MODE /*M! WAIT %d */", wait.Milliseconds(), s.recordsTable, wait/time.Second)
}

// numberParameters turns each ? into $1, $2 and so on.
func numberParameters(statement string) string {
	for n := 1; strings.Contains(statement, "?"); n++ {
		statement = strings.Replace(statement, "?", fmt.Sprint("$", n), 1)
	}
	return statement
}

// templates is the SQL that differs between the dialects.
type templates struct {
	schema      []string
	countTables string
	// skipDuplicate ends an INSERT. It keeps a repeated message out of the database's error log.
	skipDuplicate string
	deleteByTime  string // begins a DELETE of a range of times
}

const createMetaTable = `CREATE TABLE IF NOT EXISTS {meta} (
    id             INTEGER NOT NULL PRIMARY KEY,
    format_version INTEGER NOT NULL,
    pruned_until   BIGINT  NOT NULL
)`

const (
	createTimeIndex = "CREATE INDEX IF NOT EXISTS {records}_by_time ON {records} (recorded_at)"
	insertMetaRow   = "INSERT INTO {meta} (id, format_version, pruned_until) VALUES (1, {version}, 0)"
)

var templatesByDialect = map[Dialect]templates{
	PostgreSQL: {
		schema: []string{
			`CREATE TABLE IF NOT EXISTS {records} (
    message_id     VARCHAR(255) COLLATE "C" NOT NULL,
    consumer_group VARCHAR(255) COLLATE "C" NOT NULL,
    outcome        VARCHAR(8)               NOT NULL,
    recorded_at    BIGINT                   NOT NULL,
    PRIMARY KEY (message_id, consumer_group)
)`,
			createTimeIndex,
			createMetaTable,
			insertMetaRow + " ON CONFLICT DO NOTHING",
		},
		countTables:   "SELECT COUNT(to_regclass(?))",
		deleteByTime:  "DELETE FROM {records}",
		skipDuplicate: " ON CONFLICT DO NOTHING",
	},
	MySQL: {
		// The key is binary, because MySQL's text ignores case and trailing spaces. Only InnoDB has transactions.
		schema: []string{
			`CREATE TABLE IF NOT EXISTS {records} (
    message_id     VARBINARY(255) NOT NULL,
    consumer_group VARBINARY(255) NOT NULL,
    outcome        VARCHAR(8)     NOT NULL,
    recorded_at    BIGINT         NOT NULL,
    PRIMARY KEY (message_id, consumer_group),
    INDEX {records}_by_time (recorded_at)
) ENGINE = InnoDB`,
			createMetaTable + " ENGINE = InnoDB",
			insertMetaRow + " ON DUPLICATE KEY UPDATE id = id",
		},
		countTables: "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?",
		// Without the index, MySQL would scan a small table whole, and wait for every open transaction in it.
		deleteByTime: "DELETE {records} FROM {records} FORCE INDEX ({records}_by_time)",
		// There is no skipDuplicate. INSERT IGNORE would hide other errors too, and the count of rows after
		// ON DUPLICATE KEY depends on the connection's settings.
	},
	SQLite: {
		schema: []string{
			`CREATE TABLE IF NOT EXISTS {records} (
    message_id     TEXT   NOT NULL,
    consumer_group TEXT   NOT NULL,
    outcome        TEXT   NOT NULL,
    recorded_at    BIGINT NOT NULL,
    PRIMARY KEY (message_id, consumer_group)
) WITHOUT ROWID`,
			createTimeIndex,
			createMetaTable,
			insertMetaRow + " ON CONFLICT DO NOTHING",
		},
		countTables:   "SELECT COUNT(*) FROM sqlite_master WHERE type = 'table' AND name = ?",
		deleteByTime:  "DELETE FROM {records}",
		skipDuplicate: " ON CONFLICT DO NOTHING",
	},
}
