package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/rocketmq/rocketmq/internal/test/dbserver"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
	"github.com/rocketmq/rocketmq/sqltx"
)

// serversVariable lists the servers that the tests start and use beside SQLite, such as "postgresql,mariadb".
const serversVariable = "ROCKETMQ_TEST_DATABASES"

func TestMain(m *testing.M) { testrun.Main(withServers{m}) }

// withServers stops the servers after the tests, and before the check for goroutines that are left.
type withServers struct{ tests *testing.M }

func (w withServers) Run() int {
	defer servers.close()
	return w.tests.Run()
}

// An engine is a kind of database with one set of connection settings.
type engine struct {
	name    string
	dialect sqltx.Dialect
	server  dbserver.Kind // empty for SQLite
	// settings are added to the data source name.
	settings string
	// isolation is the level that these settings give, in the server's words. It is empty for SQLite.
	isolation string
}

// engines returns SQLite, and the servers that are asked for. Each comes first with its default settings.
func engines() []engine {
	all := []engine{
		{name: "sqlite", dialect: sqltx.SQLite},
		{name: "sqlite-wal", dialect: sqltx.SQLite, settings: "_pragma=journal_mode(WAL)&_pragma=busy_timeout(60000)"},
	}
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for _, name := range strings.FieldsFunc(strings.ToLower(os.Getenv(serversVariable)), isSeparator) {
		kind := dbserver.Kind(name)
		if kind == dbserver.PostgreSQL {
			all = append(all,
				engine{name, sqltx.PostgreSQL, kind, "", "read committed"},
				engine{name + "-serializable", sqltx.PostgreSQL, kind, "default_transaction_isolation=serializable", "serializable"})
			continue
		}
		variable := isolationVariable(kind)
		all = append(all,
			engine{name, sqltx.MySQL, kind, "", "REPEATABLE-READ"},
			engine{name + "-serializable", sqltx.MySQL, kind, variable + "='SERIALIZABLE'", "SERIALIZABLE"},
			engine{name + "-dirty-reads", sqltx.MySQL, kind, variable + "='READ-UNCOMMITTED'&clientFoundRows=true", "READ-UNCOMMITTED"})
	}
	return all
}

func isolationVariable(kind dbserver.Kind) string {
	if kind == dbserver.MariaDB {
		return "tx_isolation"
	}
	return "transaction_isolation"
}

// onEachEngine runs body in a parallel subtest for each engine, on a new database that has the Log's tables.
func onEachEngine(t *testing.T, body func(*testing.T, *database)) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		d.createTables()
		body(t, d)
	})
}

func onEachEmptyDatabase(t *testing.T, body func(*testing.T, *database)) {
	t.Parallel()
	for _, e := range engines() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			body(t, newDatabase(t, e))
		})
	}
}

// create makes an empty database, and returns its driver, its name and its data source name, which ends in a parameter.
func (e engine) create(t testing.TB) (_ driver.Driver, name, source string) {
	name = strings.ToLower(strings.ReplaceAll(testenv.Name("test"), "-", "_"))
	switch e.dialect {
	case sqltx.PostgreSQL:
		server := servers.get(t, e.server)
		source = fmt.Sprintf("postgres://%s@%s/postgres?sslmode=disable", server.User, server.Addr)
		execOnce(t, "pgx", source, "CREATE SCHEMA "+name)
		return stdlib.GetDefaultDriver(), name, source + "&search_path=" + name + "&application_name=" + name
	case sqltx.MySQL:
		server := servers.get(t, e.server)
		source = fmt.Sprintf("%s@tcp(%s)/", server.User, server.Addr)
		execOnce(t, "mysql", source, "CREATE DATABASE "+name)
		return mysql.MySQLDriver{}, name, source + name + "?multiStatements=true"
	default:
		path := filepath.Join(t.TempDir(), "test.db")
		return &sqlite.Driver{}, path, "file:" + filepath.ToSlash(path) + "?_pragma=foreign_keys(1)"
	}
}

func execOnce(t testing.TB, driverName, source, statement string) {
	db, err := sql.Open(driverName, source)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

var servers = serverSet{running: map[dbserver.Kind]*dbserver.Server{}}

// A serverSet starts each server when a test first needs it.
type serverSet struct {
	mu      sync.Mutex
	running map[dbserver.Kind]*dbserver.Server
}

func (s *serverSet) get(t testing.TB, kind dbserver.Kind) *dbserver.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[kind] == nil {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		server, err := dbserver.Start(ctx, kind)
		require.NoError(t, err)
		s.running[kind] = server
	}
	return s.running[kind]
}

func (s *serverSet) close() {
	for _, server := range s.running {
		if err := server.Close(); err != nil {
			log.Print(err)
		}
	}
}

func TestEachEngineHasTheIsolationLevelOfItsName(t *testing.T) {
	onEachEmptyDatabase(t, func(t *testing.T, d *database) {
		switch d.dialect {
		case sqltx.PostgreSQL:
			require.Equal(t, []string{d.isolation}, d.column("SHOW transaction_isolation"))
		case sqltx.MySQL:
			require.Equal(t, []string{d.isolation}, d.column("SELECT @@"+isolationVariable(d.server)))
		default: // SQLite is serializable, unless this is set
			require.Equal(t, []string{"0"}, d.column("PRAGMA read_uncommitted"))
		}
	})
}
