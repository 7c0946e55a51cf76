package outbox_test

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == doomedWriterArg {
		doomedWriter(os.Args[2:])
		return
	}
	sqltest.Main(m)
}

const (
	// batch is the most rows that a relay reads at once.
	batch = 256
	// The relay's lines in the log.
	failed, recovered = "the relay has failed", "the relay has recovered"
)

var dialects = map[sqltest.Kind]outbox.Dialect{
	sqltest.SQLite: outbox.SQLite, sqltest.PostgreSQL: outbox.PostgreSQL, sqltest.MySQL: outbox.MySQL,
}

// instance is an outbox with its own pool, as a separate process would have.
type instance struct {
	*outbox.Outbox
	t   *testing.T
	db  *sql.DB
	log *expect.Log
}

func newInstance(t *testing.T, d sqltest.Database, caches ...outbox.Cache) *instance {
	t.Helper()
	return configured(t, d, outbox.Config{}, caches...)
}

func configured(t *testing.T, d sqltest.Database, config outbox.Config, caches ...outbox.Cache) *instance {
	t.Helper()
	in := &instance{t: t, db: d.Open(t), log: &expect.Log{}}
	config.PollInterval, config.Logger = 10*time.Millisecond, slog.New(slog.NewTextHandler(in.log, nil))
	var err error
	in.Outbox, err = outbox.Open(expect.Patient(t), in.db, config, caches...)
	expect.Nil(t, err)
	return in
}

// single returns an instance with one cache.
func single(t *testing.T, d sqltest.Database) (*instance, *fake) {
	t.Helper()
	users := newFake("user")
	return newInstance(t, d, users), users
}

// relay runs the relay until stop, or until the test ends.
func (in *instance) relay() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- in.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		expect.Nil(in.t, expect.Event(in.t, done))
	})
	in.t.Cleanup(stop)
	return stop
}

// begin starts a transaction that lasts to the end of the test, unless it is ended before.
func (in *instance) begin() *sql.Tx {
	in.t.Helper()
	tx, err := in.db.BeginTx(in.t.Context(), nil)
	expect.Nil(in.t, err)
	return tx
}

// record writes a row for each key.
func (in *instance) record(tx *sql.Tx, c outbox.Cache, keys ...string) {
	in.t.Helper()
	for _, key := range keys {
		expect.Nil(in.t, in.In(tx).Invalidate(expect.Patient(in.t), c, key))
	}
}

// commit leaves a row for each key to the relay.
func (in *instance) commit(c outbox.Cache, keys ...string) {
	in.t.Helper()
	tx := in.begin()
	in.record(tx, c, keys...)
	expect.Nil(in.t, tx.Commit())
}

// do invalidates keys through Do.
func (in *instance) do(ctx context.Context, c outbox.Cache, keys ...string) error {
	return in.Do(ctx, nil, func(_ *sql.Tx, stale *outbox.Recorder) error { return stale.Invalidate(ctx, c, keys...) })
}

func (in *instance) exec(statement string) {
	in.t.Helper()
	_, err := in.db.ExecContext(expect.Patient(in.t), statement)
	expect.Nil(in.t, err)
}

func (in *instance) number(query string) (number int) {
	in.t.Helper()
	expect.Nil(in.t, in.db.QueryRowContext(expect.Patient(in.t), query).Scan(&number))
	return number
}

func (in *instance) rows() (count int) {
	in.t.Helper()
	backlog, err := in.Backlog(expect.Patient(in.t))
	expect.Nil(in.t, err)
	for _, b := range backlog {
		count += int(b.Rows)
	}
	return count
}

func (in *instance) awaitRows(count int) {
	in.t.Helper()
	redistest.Eventually(in.t, "the table has the expected number of rows", func() bool { return in.rows() == count })
}

func (in *instance) awaitLog(text string) {
	in.t.Helper()
	redistest.Eventually(in.t, "the log says "+text, func() bool { return in.log.Count(text) > 0 })
}

// each runs a part of the contract on every kind of database.
func each(t *testing.T, test func(t *testing.T, d sqltest.Database)) {
	t.Helper()
	t.Parallel()
	sqltest.Each(t, test)
}

// withIsolation changes the level that a server's connections have by default.
func withIsolation(t *testing.T, d sqltest.Database, level string) sqltest.Database {
	t.Helper()
	if d.Kind == sqltest.PostgreSQL {
		d.DSN += "&default_transaction_isolation=" + strings.ReplaceAll(level, "-", "%20")
		return d
	}
	var variable, value string // MariaDB had another name for it until 11.1
	expect.Nil(t, d.Open(t).QueryRow("SHOW VARIABLES WHERE variable_name IN ('tx_isolation', 'transaction_isolation')").Scan(&variable, &value))
	d.DSN += "&" + variable + "=%27" + level + "%27"
	return d
}
