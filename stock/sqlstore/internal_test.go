package sqlstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
)

// It goes through parseURL, which dials nothing and makes no file, even if it lets a URL pass by mistake.
func TestBadURLsAreRefusedAndNotQuoted(t *testing.T) {
	t.Parallel()
	refusals := map[string][]string{
		"unknown scheme": {"redis://u:SECRET@127.0.0.1", "postgress://u:SECRET@127.0.0.1/db", "file:///SECRET.db"},
		"known form": {
			"u:SECRET@tcp(127.0.0.1:1)/db", "host=127.0.0.1 password=SECRET", "postgres:/u:SECRET@127.0.0.1/db", "mysql:u:SECRET@127.0.0.1/db",
			" postgres://u:SECRET@127.0.0.1/db", "jdbc:mysql://u:SECRET@127.0.0.1/db", "sqlite://u:SECRET@127.0.0.1/db", "file:SECRET.db", ":memory:",
		},
		"names no file": {"", "sqlite:", "sqlite://"},
		"in memory":     {"sqlite::memory:"},
		"no parameters": {"sqlite:a.db?key=SECRET", "sqlite:a\x00b"},
		"malformed": {
			"mysql:///db", "mysql://u:SECRET@127.0.0.1", "mysql://u:SECRET@tcp(127.0.0.1:1)/db", "mysql://u@127.0.0.1/db?password=SECRET",
			"mysql://u:SECRET@127.0.0.1/db?strict=true", "mysql://u:SECRET@127.0.0.1/db?tls=SECRET", "postgres://u:SECRET@127.0.0.1/db?sslmode=SECRET",
		},
	}
	for _, rest := range []string{
		"u:SECRET@127.0.0.1:port/db", "u:SECRET%zz@127.0.0.1/db", "u:1/SECRET@127.0.0.1/db", "u:1?SECRET@127.0.0.1/db", "u:1#SECRET@127.0.0.1/db",
		"u:a@SECRET@127.0.0.1/db", "u:SECRET/db", "u:SECRET@[::1/db", "u@127.0.0.1/db&password=SECRET",
	} {
		refusals["malformed"] = append(refusals["malformed"], "postgres://"+rest, "mysql://"+rest)
	}
	for want, urls := range refusals {
		for _, url := range urls {
			if _, err := parseURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("%q: got %v, want %q and no password", url, err, want)
			}
		}
	}
}

func TestOpenMakesSQLiteDurable(t *testing.T) {
	t.Parallel()
	store := expect.Must(Open(expect.Patient(t), filepath.Join(t.TempDir(), "stock.db"), Config{}))
	defer store.Close()
	for range 2 { // every connection
		conn := expect.Must(store.db.Conn(t.Context()))
		defer conn.Close()
		for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "busy_timeout": "50"} {
			var got string
			expect.Nil(t, conn.QueryRowContext(t.Context(), "PRAGMA "+pragma).Scan(&got))
			expect.Equal(t, pragma, got, want)
		}
	}
	tx := expect.Must(store.db.Begin())
	_, err := store.db.Begin()
	expect.Text(t, err, "database is locked")
	expect.Nil(t, tx.Rollback())
}

func TestWriteToPlainSQLiteLocksBeforeItReads(t *testing.T) {
	t.Parallel()
	d, ctx := sqltest.Database{Kind: sqltest.SQLite, DSN: filepath.Join(t.TempDir(), "plain.db")}, expect.Patient(t)
	expect.Nil(t, expect.Must(New(ctx, d.Open(t), Config{})).write(ctx, func(session) error {
		_, err := d.Open(t).Exec("BEGIN IMMEDIATE")
		expect.Text(t, err, "database is locked")
		return nil
	}))
}

func TestSettingsWithinAWrite(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		check := map[sqltest.Kind]struct{ parameter, query string }{
			sqltest.SQLite: {"", "SELECT synchronous = 2 FROM pragma_synchronous"},
			sqltest.PostgreSQL: {"&synchronous_commit=off",
				"SELECT (current_setting('synchronous_commit') = 'on' AND current_setting('idle_in_transaction_session_timeout') = '30s')::int"},
			sqltest.MySQL: {"&loc=Etc/UTC&lock_wait_timeout=7", "SELECT @@wait_timeout = 30 AND @@lock_wait_timeout = 7"},
		}[d.Kind]
		ctx := expect.Patient(t)
		store := expect.Must(Open(ctx, d.URL+check.parameter, Config{}))
		defer store.Close()
		expect.Nil(t, store.write(ctx, func(tx session) error {
			expect.Equal(t, check.query, expect.Must(tx.number(ctx, check.query)), 1)
			return nil
		}))
	})
}
