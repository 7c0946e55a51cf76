package outbox_test

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func open(t *testing.T, db *sql.DB, config outbox.Config) error {
	t.Helper()
	_, err := outbox.Open(expect.Patient(t), db, config, newFake("user"))
	return err
}

func TestOpenRefusesBadArguments(t *testing.T) {
	t.Parallel()
	db := sqltest.New(t, sqltest.SQLite).Open(t)
	for _, table := range []string{"a b", `a"b`, "a`b", "a;--", "Outbox", "1st", "a.b.c", ".a", "a.", "a\n", "a?", "{now}", "表", strings.Repeat("a", 56)} {
		expect.Text(t, open(t, db, outbox.Config{Table: table}), "Config.Table is")
		_, err := outbox.Schema(outbox.Config{Dialect: outbox.MySQL, Table: table})
		expect.Text(t, err, "Config.Table is")
	}
	for _, interval := range []time.Duration{-time.Second, 5, 2 * time.Hour} {
		expect.Text(t, open(t, db, outbox.Config{PollInterval: interval}), "Config.PollInterval")
	}
	expect.Text(t, open(t, db, outbox.Config{Dialect: "oracle"}), "Config.Dialect")
	expect.Text(t, open(t, nil, outbox.Config{}), "the database is nil")
	_, err := outbox.Schema(outbox.Config{})
	expect.Text(t, err, "Config.Dialect")

	for text, caches := range map[string][]outbox.Cache{
		"no cache":         nil,
		"caches[0] is nil": {nil},
		"caches[1] is nil": {newFake("a"), (*fake)(nil)},
		"has 0 bytes":      {newFake("")},
		"has 257 bytes":    {newFake(strings.Repeat("a", cache.MaxNameLength+1))},
		"two caches":       {newFake("a"), newFake("a")},
	} {
		_, err := outbox.Open(expect.Patient(t), db, outbox.Config{}, caches...)
		expect.Text(t, err, text)
	}

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err = outbox.Open(ctx, db, outbox.Config{}, newFake("user"))
	expect.Is(t, err, context.Canceled)
}

func TestInstancesStartTogether(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		const instances = 6
		var pools []*sql.DB
		for range instances {
			pools = append(pools, d.Open(t))
		}
		for _, table := range expect.Numbered("outbox", 4) {
			done := make(chan error, instances)
			for _, db := range pools {
				go func() { done <- open(t, db, outbox.Config{Table: table}) }()
			}
			for range instances {
				expect.Nil(t, expect.Event(t, done))
			}
		}
	})
}

func TestOpenKeepsRowsAndWaitsForNoWriter(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		first, users := single(t, d)
		first.commit(users, "a")
		first.record(first.begin(), users, "b")
		expect.Equal(t, "rows", newInstance(t, d, users).rows(), 1)
	})
}

func TestOpenFinishesAnInterruptedMigration(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, _ := single(t, d)
		for _, undo := range []string{"DELETE FROM redlatch_outbox_version", "DROP TABLE redlatch_outbox_version", "DROP TABLE redlatch_outbox"} {
			in.exec(undo)
			expect.Text(t, open(t, in.db, outbox.Config{SkipMigration: true}), "outbox.Schema")
			expect.Nil(t, open(t, in.db, outbox.Config{}))
		}
	})
}

func TestOwnMigrations(t *testing.T) {
	page := string(expect.Must(os.ReadFile("../../docs/outbox.md")))
	each(t, func(t *testing.T, d sqltest.Database) {
		db, config := d.Open(t), outbox.Config{Dialect: dialects[d.Kind], SkipMigration: true}
		expect.Text(t, open(t, db, config), "outbox.Schema")
		statements := expect.Must(outbox.Schema(config))
		for _, statement := range append(statements, statements...) {
			_, err := db.Exec(statement)
			expect.Nil(t, err)
		}
		users := newFake("user")
		expect.Nil(t, configured(t, d, config, users).do(expect.Patient(t), users, "a"))
	})
	for _, statement := range expect.Must(outbox.Schema(outbox.Config{Dialect: outbox.PostgreSQL})) {
		expect.Equal(t, "the docs show "+statement, strings.Contains(page, statement+";"), true)
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		in.commit(users, "a")
		in.exec("INSERT INTO redlatch_outbox_version (version) VALUES (2)")

		expect.Is(t, open(t, in.db, outbox.Config{}), outbox.ErrNewerSchema)
		expect.Text(t, open(t, in.db, outbox.Config{SkipMigration: true}), "redlatch_outbox has version 2, and this release knows 1")
		expect.Is(t, in.Run(expect.Patient(t)), outbox.ErrNewerSchema)
		_, err := in.Backlog(expect.Patient(t))
		expect.Is(t, err, outbox.ErrNewerSchema)
		expect.Equal(t, "rows", in.number("SELECT COUNT(*) FROM redlatch_outbox"), 1)
	})
}

func TestSomeOtherTableIsRefusedAndLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, _ := single(t, d)
		in.exec("CREATE TABLE events (id INTEGER)")
		expect.Text(t, open(t, in.db, outbox.Config{Table: "events"}), "Config.Table")
		_, err := in.db.Exec("SELECT * FROM events_version")
		expect.Text(t, err, "events_version")
	})
}

func TestTableNames(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		schema := map[sqltest.Kind]string{sqltest.SQLite: "main", sqltest.PostgreSQL: "public"}[d.Kind]
		if d.Kind == sqltest.MySQL {
			expect.Nil(t, d.Open(t).QueryRow("SELECT DATABASE()").Scan(&schema))
		}
		for _, table := range []string{"order", strings.Repeat("a", 55), schema + ".select"} {
			users := newFake("user")
			in := configured(t, d, outbox.Config{Table: table}, users)
			in.commit(users, "a")
			stop := in.relay()
			in.awaitRows(0)
			stop()
		}
	})
}

func TestSQLiteWithoutBusyTimeoutGetsAWarning(t *testing.T) {
	t.Parallel()
	warnings := func(dsn string, connections int) int {
		db, log := sqltest.Database{Kind: sqltest.SQLite, DSN: dsn}.Open(t), &expect.Log{}
		db.SetMaxOpenConns(connections)
		expect.Nil(t, open(t, db, outbox.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}))
		return log.Count("busy_timeout")
	}
	file := filepath.Join(t.TempDir(), "plain.db")
	expect.Equal(t, "by default", warnings(file, 0), 1)
	expect.Equal(t, "with one connection", warnings(file, 1), 0)
	expect.Equal(t, "with a timeout", warnings(file+"?_pragma=busy_timeout(100)", 0), 0)
}

func wantNoPassword(t *testing.T, d sqltest.Database) {
	t.Helper()
	if err := open(t, d.Open(t), outbox.Config{}); err == nil || strings.Contains(err.Error(), sqltest.Password) {
		t.Fatalf("got %v, want an error without the password", err)
	}
}

func TestUnparsableConnectionStringIsNotQuoted(t *testing.T) {
	t.Parallel()
	wantNoPassword(t, sqltest.Database{Kind: sqltest.PostgreSQL, DSN: "host = 127.0.0.1 port = none password = " + sqltest.Password})
}
