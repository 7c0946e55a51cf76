package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

var dialects = map[sqltest.Kind]sqlstore.Dialect{
	sqltest.SQLite: sqlstore.SQLite, sqltest.PostgreSQL: sqlstore.PostgreSQL, sqltest.MySQL: sqlstore.MySQL,
}

func each(t *testing.T, test func(t *testing.T, d sqltest.Database), only ...sqltest.Kind) {
	t.Helper()
	t.Parallel()
	sqltest.Each(t, test, only...)
}

// process is a store with a pool of its own.
type process struct {
	*sqlstore.Store
	t   *testing.T
	ctx context.Context
	db  *sql.DB // the store's, unless Open made that
}

// borrowing returns a store from New.
func borrowing(t *testing.T, d sqltest.Database) process {
	t.Helper()
	return configured(t, d, sqlstore.Config{})
}

func configured(t *testing.T, d sqltest.Database, config sqlstore.Config) process {
	t.Helper()
	p := process{t: t, ctx: expect.Within(t, 2*time.Minute), db: d.Open(t)}
	var err error
	p.Store, err = sqlstore.New(p.ctx, p.db, config)
	expect.Nil(t, err)
	return p
}

// owning returns a store from Open.
func owning(t *testing.T, d sqltest.Database) process {
	t.Helper()
	p := process{t: t, ctx: expect.Within(t, 2*time.Minute), db: d.Open(t)}
	var err error
	p.Store, err = sqlstore.Open(p.ctx, d.URL, sqlstore.Config{})
	expect.Nil(t, err)
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// awkward returns the database with the settings that a store could most easily trip over.
func awkward(t *testing.T, d sqltest.Database) sqltest.Database {
	t.Helper()
	switch d.Kind {
	case sqltest.SQLite: // no write-ahead log, no busy timeout, and a deferred BEGIN
		d.DSN = filepath.Join(t.TempDir(), "plain.db") + "?_pragma=synchronous(off)"
	case sqltest.PostgreSQL:
		d.DSN += "&default_transaction_isolation=serializable&default_query_exec_mode=simple_protocol"
	case sqltest.MySQL: // whose default is REPEATABLE READ
		d.DSN += "&clientFoundRows=true&parseTime=true&interpolateParams=true&time_zone=%27%2B09:00%27&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES%27"
	}
	return d
}

func sale(item, order, buyer string, quantity int64) stock.Sale {
	return stock.Sale{Generation: 1,
		Item: item, Order: order, Buyer: buyer, Quantity: quantity, Expires: time.UnixMicro(1_800_000_000_000_001)}
}

func refund(s stock.Sale) stock.Sale {
	s.Refunded = true
	return s
}

// singles returns a group for each order, of one unit for a buyer of the same name.
func singles(item string, orders []string) (groups [][]stock.Sale) {
	for _, order := range orders {
		groups = append(groups, []stock.Sale{sale(item, order, order, 1)})
	}
	return groups
}

func plenty(ids ...string) (items []stock.Item) {
	for _, id := range ids {
		items = append(items, stock.Item{ID: id, Quantity: stock.MaxQuantity})
	}
	return items
}

func collect[T any](values iter.Seq2[T, error]) (all []T, err error) {
	for value, err := range values {
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}

func (p process) create(items ...stock.Item) []stock.StoredItem {
	p.t.Helper()
	added, err := p.Create(p.ctx, items, "test", 1)
	expect.Nil(p.t, err)
	return added
}

func (p process) item(id string) stock.StoredItem {
	p.t.Helper()
	item, err := p.Item(p.ctx, id)
	expect.Nil(p.t, err)
	return item
}

// record records each sale as a group, and wants the verdicts that are given as fmt prints them.
func (p process) record(want string, sales ...stock.Sale) {
	p.t.Helper()
	accepted, err := p.Record(p.ctx, slices.Collect(slices.Chunk(sales, 1)))
	expect.Nil(p.t, err)
	expect.Equal(p.t, "accepted", fmt.Sprint(accepted), want)
}

func (p process) recordAll(groups [][]stock.Sale) {
	p.t.Helper()
	accepted, err := p.Record(p.ctx, groups)
	expect.Nil(p.t, err)
	expect.Equal(p.t, "the first group that was refused", slices.Index(accepted, false), -1)
}

func (p process) exec(statement string) {
	p.t.Helper()
	_, err := p.db.ExecContext(p.ctx, statement)
	expect.Nil(p.t, err)
}

func (p process) number(query string) (number int64) {
	p.t.Helper()
	expect.Nil(p.t, p.db.QueryRowContext(p.ctx, query).Scan(&number))
	return number
}

// hold runs a statement in a transaction that it leaves open.
func (p process) hold(statement string) *sql.Tx {
	p.t.Helper()
	tx, err := p.db.BeginTx(p.ctx, nil)
	expect.Nil(p.t, err)
	p.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.Exec(statement)
	expect.Nil(p.t, err)
	return tx
}

// together runs work at once for 0 to count-1, and ends the test if any fails.
func together(t *testing.T, count int, work func(i int) error) {
	t.Helper()
	done := make(chan error, count)
	for i := range count {
		go func() { done <- work(i) }()
	}
	var failures error
	for range count {
		failures = errors.Join(failures, <-done)
	}
	expect.Nil(t, failures)
}
