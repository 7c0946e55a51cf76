// Package sqltest gives a test an empty database of each kind.
//
// SQLite is always among them. PostgreSQL is if POSTGRES_SERVER names its server program, and MariaDB or MySQL if
// MYSQL_SERVER does; `make test-all` sets both. Each server is started on loopback when it is first needed, and is
// shared by the tests of a package. A test that crashes a server gets its own from Start.
package sqltest

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"testing"

	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/redlatch/redlatch/internal/redistest"
)

// Kind is a kind of database, and the name of its driver.
type Kind string

// MySQL stands for MariaDB too.
const (
	SQLite     Kind = "sqlite"
	PostgreSQL Kind = "pgx"
	MySQL      Kind = "mysql"
)

// Password is that of the servers' one user, "tester".
const Password = "throwaway-7c1e9b"

// Database is an empty database for one test.
type Database struct {
	Kind Kind
	// DSN opens it with the driver named by Kind. It ends in parameters, so more can be appended after "&".
	DSN string
	// URL opens it with sqlstore.Open.
	URL string
	// Addr is the server's address as it stands in DSN and URL, or empty for SQLite.
	Addr string
}

// Main is redistest.Main for a package that uses this one. It stops the servers when the tests have run.
func Main(m *testing.M) { redistest.Main(stopping{m}) }

type stopping struct{ *testing.M }

func (m stopping) Run() int {
	for _, s := range servers {
		defer s.stop()
	}
	return m.M.Run()
}

// Kinds returns the kinds of database that this run tests.
func Kinds() []Kind {
	kinds := []Kind{SQLite}
	for _, kind := range []Kind{PostgreSQL, MySQL} {
		if os.Getenv(servers[kind].variable) != "" {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// Each runs test once for each of Kinds, as parallel subtests. If only is given, it leaves out the other kinds. A
// test that leaves out SQLite belongs behind the build tag allservers, which `make test-all` sets.
func Each(t *testing.T, test func(t *testing.T, d Database), only ...Kind) {
	t.Helper()
	kinds := slices.DeleteFunc(Kinds(), func(kind Kind) bool { return len(only) > 0 && !slices.Contains(only, kind) })
	if len(kinds) == 0 {
		t.Fatalf("it needs a server for one of %v; run make test-all", only)
	}
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, kind))
		})
	}
}

// New creates a database. SQLite's is set up for several writers, and the servers' have their default settings.
func New(t testing.TB, kind Kind) Database {
	t.Helper()
	if kind == SQLite {
		file := filepath.Join(t.TempDir(), "test.db")
		d := Database{Kind: kind, URL: "sqlite:" + file, DSN: file + "?_pragma=busy_timeout(30000)&_pragma=synchronous(off)&_txlock=immediate"}
		// Here rather than in the DSN: connections that race to change the mode get SQLITE_BUSY despite the timeout.
		_, err := d.Open(t).Exec("PRAGMA journal_mode = wal")
		check(t, err)
		return d
	}
	return servers[kind].newDatabase(t)
}

// Durable is New with commits that reach the disk when it is opened by its URL, for benchmarks.
func Durable(t testing.TB, kind Kind) Database {
	t.Helper()
	if kind == SQLite {
		return New(t, kind)
	}
	return Start(t, kind).Database
}

// Open returns a new pool, as another process would have. It is closed with the test.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(string(d.Kind), d.DSN)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("sqltest: %v", err)
	}
}
