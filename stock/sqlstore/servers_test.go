//go:build allservers

package sqlstore_test

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

var servers = []sqltest.Kind{sqltest.PostgreSQL, sqltest.MySQL}

// start runs a call in the background until it waits for a lock, as the given number of calls then do.
func (p process) start(kind sqltest.Kind, waiting int64, call func() error) <-chan error {
	p.t.Helper()
	done := make(chan error, 1)
	go func() { done <- call() }()
	query := "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	if kind == sqltest.MySQL { // whose list of lock waits is stale while anybody keeps reading it
		query = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info IS NOT NULL AND time >= 1"
	}
	redistest.Eventually(p.t, "the call waits for a lock", func() bool { return p.number(query) == waiting })
	return done
}

func (p process) recording(sales ...stock.Sale) func() error {
	return func() error {
		accepted, err := p.Record(p.ctx, [][]stock.Sale{sales})
		if err == nil && !accepted[0] {
			return errors.New("refused")
		}
		return err
	}
}

func TestFenceWaitsForARecordInFlight(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, awkward(t, d))
		p.create(plenty("a")...)
		obstacle := p.hold("INSERT INTO redlatch_stock_sales (item_id, order_id, buyer, quantity, expires_us, events) VALUES ('a', '1', '', 1, 0, 0)")
		recorded := p.start(d.Kind, 1, p.recording(sale("a", "1", "", 5)))
		var item stock.StoredItem
		fenced := p.start(d.Kind, 2, func() (err error) {
			item, err = p.Fence(p.ctx, "a")
			return err
		})
		expect.Nil(t, obstacle.Rollback())
		expect.Nil(t, errors.Join(expect.Event(t, recorded), expect.Event(t, fenced)))
		expect.Equal(t, "sold", item.Sold, 5)
	}, servers...)
}

func TestRemoveUndoesNoChangeInFlight(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(plenty("a")...)
		fence := p.hold("UPDATE redlatch_stock_items SET generation = 5")
		removed := p.start(d.Kind, 1, func() error { return p.Remove(p.ctx, "a") })
		expect.Nil(t, errors.Join(fence.Commit(), expect.Event(t, removed)))
		expect.Equal(t, "generation", p.item("a").Generation, 6)
	}, servers...)
}

func TestItemsAreLockedInOrderAndNoOthers(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(plenty("d", "c", "b", "a")...)
		obstacle := p.hold("UPDATE redlatch_stock_items SET revision = 2 WHERE item_id = 'c'")
		recorded := p.start(d.Kind, 1, p.recording(sale("d", "1", "", 1), sale("c", "1", "", 1), sale("b", "1", "", 1)))
		for id, want := range map[string]bool{"a": true, "b": false, "d": true} {
			_, err := p.db.Exec("SELECT 1 FROM redlatch_stock_items WHERE item_id = '" + id + "' FOR UPDATE NOWAIT")
			expect.Equal(t, id+" is free", err == nil, want)
		}
		p.record("[true true]", sale("a", "2", "", 1), sale("d", "2", "", 1))
		expect.Equal(t, "added", len(p.create(plenty("b", "c", "e")...)), 1)
		expect.Nil(t, obstacle.Commit())
		expect.Nil(t, expect.Event(t, recorded))
	}, servers...)
}

func TestDeadlockWithAUsersTransactionIsTriedAgain(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		victim := d
		if d.Kind == sqltest.PostgreSQL { // where the victim is whoever looks first
			victim.DSN, d.DSN = d.DSN+"&deadlock_timeout=2s", d.DSN+"&deadlock_timeout=60s"
		}
		p, user := borrowing(t, victim), borrowing(t, d)
		p.create(plenty("a", "b", "c", "d", "e")...)
		tx := user.hold("UPDATE redlatch_stock_items SET revision = 2 WHERE item_id > 'a'") // MySQL spares the larger one
		recorded := p.start(d.Kind, 1, p.recording(sale("a", "1", "", 1), sale("b", "1", "", 1)))
		expect.Must(tx.Exec("UPDATE redlatch_stock_items SET revision = 2 WHERE item_id = 'a'"))
		expect.Nil(t, tx.Commit())
		expect.Nil(t, expect.Event(t, recorded))
	}, servers...)
}

// The first statistics are taken, and each statement is run often enough for its plan to be kept, while the tables are tiny.
func TestWorkDoesNotGrowWithTheTables(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.db.SetMaxOpenConns(1)
		rowsRead := func() (rows int64) {
			if d.Kind == sqltest.PostgreSQL {
				p.exec("SELECT pg_stat_force_next_flush()")
				return p.number("SELECT (SELECT SUM(seq_tup_read) FROM pg_stat_user_tables) + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes)")
			}
			for _, counter := range []string{"key", "next", "rnd_next"} {
				var count int64
				expect.Nil(t, p.db.QueryRow("SHOW SESSION STATUS LIKE 'Handler_read_"+counter+"'").Scan(new(string), &count))
				rows += count
			}
			return rows
		}
		analyze := func() {
			for _, table := range []string{"items", "sales", "buyers"} {
				p.exec(map[sqltest.Kind]string{sqltest.PostgreSQL: "ANALYZE", sqltest.MySQL: "ANALYZE TABLE"}[d.Kind] + " redlatch_stock_" + table)
			}
		}
		round := func(name string) {
			p.record("[true true true]", sale("hot", name, name, 1), sale("cold", name, name, 1), refund(sale("hot", name, name, 1)))
			p.record("[true]", sale("hot", name+"+", name, 1))
			p.create(plenty(name)...)
			expect.Nil(t, p.Remove(p.ctx, name))
			p.create(plenty(name)...)
			expect.Must(collect(p.Sales(p.ctx, "cold")))
		}
		p.create(stock.Item{ID: "hot", Quantity: stock.MaxQuantity, PerBuyer: 1}, plenty("cold")[0])
		analyze()
		for _, name := range expect.Numbered("early", 7) {
			round(name)
		}
		const sales = 10_000
		p.create(plenty(expect.Numbered("item", 2000)...)...)
		p.recordAll(singles("hot", expect.Numbered("order", sales)))

		for _, statistics := range []string{"stale", "fresh"} {
			before := rowsRead()
			round(statistics)
			between := rowsRead()
			expect.Must(collect(p.Sales(p.ctx, "hot")))
			if few, all := between-before, rowsRead()-between; few > 500 || all < sales || all > sales+500 {
				t.Fatalf("with %s statistics a few calls read %d rows, and Sales read %d for %d", statistics, few, all, sales)
			}
			analyze()
		}
	}, servers...)
}

func TestDocumentedRightsAndAPasswordOfDelimiters(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		const password = "p@ss/w?r#d:% &"
		admin, user := borrowing(t, d), "app"+strings.ToLower(rand.Text())
		admin.exec("CREATE USER " + user + map[sqltest.Kind]string{sqltest.PostgreSQL: " PASSWORD '", sqltest.MySQL: " IDENTIFIED BY '"}[d.Kind] + password + "'")
		for table, rights := range map[string]string{
			"items": "INSERT, UPDATE", "sales": "INSERT, UPDATE", "buyers": "INSERT, UPDATE, DELETE", "restocks": "INSERT, DELETE", "version": "UPDATE",
		} {
			admin.exec("GRANT SELECT, " + rights + " ON redlatch_stock_" + table + " TO " + user)
		}
		if err := open(t, strings.Replace(d.URL, "tester", user, 1), sqlstore.Config{}); err == nil || strings.Contains(err.Error(), sqltest.Password) {
			t.Fatalf("got %v, want an error without the wrong password", err)
		}

		d.URL = strings.Replace(d.URL, "tester:"+sqltest.Password, url.UserPassword(user, password).String(), 1)
		p := owning(t, d)
		p.create(plenty("a")...)
		expect.Must(p.Restock(p.ctx, p.create(stock.Item{ID: "b", PerBuyer: 1})[0].ID, "r", 1))
		expect.Nil(t, p.Remove(p.ctx, "a"))
		p.create(plenty("a")...)
		p.record("[true]", sale("b", "1", "ann", 1))
		p.record("[true]", refund(sale("b", "1", "ann", 1)))
		expect.Must(p.Fence(p.ctx, "b"))
	}, servers...)
}

// The proxy closes the connections just after their last use, when pgx does not check them yet.
func TestDeadConnectionsFailNoCall(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		proxy := redistest.NewProxy(t, d.Addr)
		d.DSN = strings.Replace(d.DSN, d.Addr, proxy.Addr, 1) + map[sqltest.Kind]string{sqltest.MySQL: "&checkConnLiveness=false"}[d.Kind]
		p := borrowing(t, d)
		p.db.SetMaxIdleConns(5)
		p.create(plenty("a")...)
		for range 2 {
			var conns []*sql.Conn
			for range 5 {
				conns = append(conns, expect.Must(p.db.Conn(p.ctx)))
			}
			for _, conn := range conns {
				expect.Nil(t, conn.Close())
			}
		}
		proxy.Redirect(d.Addr)
		p.record("[true]", sale("a", "1", "", 1))
	}, servers...)
}

func TestCommittedSalesOutlastACrash(t *testing.T) {
	t.Parallel()
	for _, kind := range sqltest.Kinds()[1:] { // all but SQLite
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := sqltest.Start(t, kind)
			crowd := []process{owning(t, server.Database), borrowing(t, server.Database)}
			crowd[0].create(plenty("a", "b")...)
			batch := func(process, n int) (groups [][]stock.Sale) {
				for _, order := range expect.Numbered(fmt.Sprint(process, "-", n, "-"), 20) {
					groups = append(groups, []stock.Sale{sale("a", order, "", 1), sale("b", order, "", 1)})
				}
				return groups
			}
			var committed [2]atomic.Int64
			var selling sync.WaitGroup
			for i, p := range crowd {
				selling.Go(func() {
					for {
						if _, err := p.Record(p.ctx, batch(i, int(committed[i].Load()))); err != nil {
							return
						}
						committed[i].Add(1)
					}
				})
			}
			redistest.Eventually(t, "both are selling", func() bool { return committed[0].Load() > 5 && committed[1].Load() > 5 })
			server.Kill()
			selling.Wait()
			_, err := crowd[0].Item(crowd[0].ctx, "a")
			expect.Text(t, err, "reach the database")
			server.Restart()

			for i, p := range crowd {
				p.recordAll(batch(i, int(committed[i].Load()))) // whose outcome was unknown
			}
			want := (committed[0].Load() + committed[1].Load() + 2) * 20
			for _, id := range []string{"a", "b"} {
				expect.Equal(t, "sales", int64(len(expect.Must(collect(crowd[0].Sales(crowd[0].ctx, id))))), want)
				expect.Equal(t, "sold", crowd[1].item(id).Sold, want)
			}
		})
	}
}
