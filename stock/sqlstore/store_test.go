package sqlstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

func TestIDsAreAnyBytes(t *testing.T) {
	var everyByte []byte
	for b := range stock.MaxIDLength {
		everyByte = append(everyByte, byte(b))
	}
	ids := []string{
		"a", "A", "a ", "a\x00", "a\x00b", "\x00", "\xff", "\xfe", "é", "e\u0301", "7", "007", "7.0", "NULL", `\x61`, `'"`, "?", "{rows}", "{a,b}",
		"database is locked", string(everyByte), string(everyByte[:255]) + "x",
	}
	slices.Sort(ids)
	each(t, func(t *testing.T, d sqltest.Database) {
		for _, p := range []process{owning(t, d), configured(t, awkward(t, d), sqlstore.Config{Table: "awkward"})} {
			var items []stock.Item
			var groups [][]stock.Sale
			for _, id := range ids {
				items = append(items, stock.Item{ID: id, Quantity: 100, PerBuyer: 1})
				groups = append(groups, singles(id, ids)...)
			}
			expect.Equal(t, "added", len(p.create(items...)), len(ids))
			p.recordAll(groups)
			expect.Equal(t, "ids", slices.Equal(expect.Must(collect(p.IDs(p.ctx))), ids), true)
			for i, id := range ids {
				sales := expect.Must(collect(p.Sales(p.ctx, id)))
				expect.Equal(t, "sales", len(sales), len(ids))
				expect.Equal(t, "sale", sales[i].Reservation, sale(id, id, id, 1).Reservation)
				expect.Equal(t, "quantity", expect.Must(p.Restock(p.ctx, "a", id, 1)).Quantity, int64(101+i))
				p.record("[false]", sale(id, "another", id, 1))
			}
			_, err := p.Create(expect.Patient(t), plenty("database is locked"), "test", 1)
			expect.Is(t, err, stock.ErrConflict)
			expect.Equal(t, "taken for contention", errors.Is(err, context.DeadlineExceeded), false)
		}
	})
}

func TestLimits(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(stock.Item{ID: "a", Quantity: 4, PerBuyer: 2}, stock.Item{ID: "big", Quantity: stock.MaxQuantity - 1})
		first := sale("a", "1", "ann", 1)
		p.record("[true true false]", first, sale("a", "2", "ann", 1), sale("a", "3", "ann", 1))
		p.record("[false true false true]", sale("a", "3", "ann", 1), sale("a", "4", "bob", 2), sale("a", "5", "cy", 1), first)
		p.record("[false false]", refund(sale("a", "1", "bob", 1)), refund(sale("a", "1", "ann", 2)))
		p.record("[true true true true]", refund(first), first, refund(first), sale("a", "3", "ann", 1)) // which moves no count
		p.record("[true true false]", refund(sale("a", "6", "cy", 9)), sale("a", "6", "cy", 9), sale("a", "5", "cy", 1))
		p.record("[true]", refund(sale("a", "4", "bob", 2)))
		p.record("[true]", sale("a", "7", "bob", 2))
		expect.Equal(t, "sold", p.item("a").Sold, 4)

		p.record("[true false]", sale("big", "1", "", stock.MaxQuantity-1), sale("big", "2", "", 1))
		_, err := p.Restock(p.ctx, "big", "r", 2)
		expect.Is(t, err, stock.ErrInvalid)
		expect.Must(p.Restock(p.ctx, "big", "r", 1))
		p.record("[true]", sale("big", "2", "", 1))
		expect.Equal(t, "sold", expect.Must(p.Fence(p.ctx, "big")).Sold, stock.MaxQuantity)
		expect.Equal(t, "buyers of an item with no limit", p.number("SELECT COUNT(*) FROM redlatch_stock_buyers WHERE item_id = 'big'"), 0)
	})
}

func TestRemovedItemIsReplacedOnlyWithoutSales(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p, item := borrowing(t, d), stock.Item{ID: "a", Quantity: 1, PerBuyer: 1}
		p.create(item)
		expect.Must(p.Restock(p.ctx, "a", "r", 1))
		p.record("[true]", sale("a", "1", "ann", 1))
		expect.Nil(t, p.Remove(p.ctx, "a"))
		next := sale("a", "2", "bob", 1)
		next.Generation = 2
		p.record("[false]", next)
		other := item
		other.Quantity++
		_, err := p.Create(p.ctx, append(plenty("b"), other), "test", 1)
		expect.Is(t, err, stock.ErrConflict)
		expect.Text(t, err, `item "a" was removed and has sales`)

		p.exec("DELETE FROM redlatch_stock_sales")
		expect.Equal(t, "added", len(p.create(append(plenty("b"), item)...)), 2)
		expect.Equal(t, "item", p.item("a"), stock.StoredItem{Item: item, Prefix: "test", FirstQuantity: 1, Revision: 3, Generation: 3})
		expect.Equal(t, "quantity", expect.Must(p.Restock(p.ctx, "a", "r", 2)).Quantity, 3)
		next.Buyer, next.Generation = "ann", 3
		p.record("[true]", next)
	})
}

func TestFenceRecountsEditedTables(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(stock.Item{ID: "a", Quantity: 5, PerBuyer: 1})
		p.recordAll(singles("a", []string{"ann", "bob", "cy"}))
		p.exec("UPDATE redlatch_stock_sales SET buyer = 'di' WHERE order_id = 'ann'")
		p.exec("UPDATE redlatch_stock_sales SET quantity = 9 WHERE order_id = 'bob'")
		expect.Equal(t, "sold", expect.Must(p.Fence(p.ctx, "a")).Sold, 11)

		later := func(s stock.Sale) stock.Sale { s.Generation = 2; return s }
		p.record("[true]", later(refund(sale("a", "cy", "cy", 1)))) // although it leaves more sold than there is
		p.record("[true]", later(refund(sale("a", "bob", "bob", 9))))
		p.record("[true false true false]",
			later(sale("a", "1", "ann", 1)), later(sale("a", "2", "di", 1)), later(sale("a", "3", "bob", 1)), later(sale("a", "4", "bob", 1)))
	})
}

// The trigger stands for a lock that has failed: it changes the item after Record has read it.
func TestConditionalUpdateIsTheLastGuard(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := borrowing(t, d)
		p.create(stock.Item{ID: "a", Quantity: 2}, stock.Item{ID: "b", Quantity: 2})
		for _, change := range []string{"sold = 2", "generation = 2"} {
			body, drop := "BEGIN UPDATE redlatch_stock_items SET "+change+" WHERE item_id = 'b'; ", "DROP TRIGGER meddle"
			if d.Kind == sqltest.PostgreSQL {
				p.exec("CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$" + body + "RETURN NULL; END$$")
				body, drop = "EXECUTE FUNCTION meddle()", "DROP FUNCTION meddle CASCADE"
			} else {
				body += "END"
			}
			p.exec("CREATE TRIGGER meddle AFTER INSERT ON redlatch_stock_sales FOR EACH ROW " + body)
			_, err := p.Record(p.ctx, [][]stock.Sale{{sale("a", "1", "", 1), sale("b", "1", "", 1)}})
			expect.Text(t, err, "nothing was recorded")
			expect.Equal(t, "sales", p.number("SELECT COUNT(*) FROM redlatch_stock_sales")+p.item("a").Sold, 0)
			p.exec(drop)
		}
	})
}

func TestLongListsWithOneConnection(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p, count := borrowing(t, d), 2001 // more than a page, and than a statement's list
		if d.Kind == sqltest.PostgreSQL {
			count = 10_001
		}
		p.db.SetMaxOpenConns(1)
		ids := expect.Numbered("id", count)
		p.create(stock.Item{ID: ids[count-1]})
		_, err := p.Create(p.ctx, plenty(ids...), "test", 1)
		expect.Text(t, err, fmt.Sprintf("conflict: item %q", ids[count-1]))
		expect.Equal(t, "items after a conflict", p.number("SELECT COUNT(*) FROM redlatch_stock_items"), 1)
		expect.Equal(t, "added", len(p.create(plenty(ids[:count-1]...)...)), count-1)

		groups := singles("id0", ids)
		p.recordAll(groups)
		p.recordAll(groups)
		slices.Sort(ids)
		expect.Equal(t, "ids", slices.Equal(expect.Must(collect(p.IDs(p.ctx))), ids), true)
		var orders []string
		for s, err := range p.Sales(p.ctx, "id0") {
			expect.Nil(t, err)
			if orders = append(orders, s.Order); len(orders) == 1 {
				p.record("[true]", sale("id0", "before all", "", 1)) // which would shift a page by offset
			}
		}
		expect.Equal(t, "orders", slices.Equal(orders, ids), true)
		for _, err := range p.Sales(p.ctx, "id0") {
			expect.Nil(t, err)
			break
		}
		expect.Equal(t, "sold", p.item("id0").Sold, int64(count+1))
	})
}

func TestFullBatchOfTheLongestIDs(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p, ids := borrowing(t, d), expect.Numbered(strings.Repeat("\xff", stock.MaxIDLength-4), 1001)
		p.create(plenty(ids...)...)
		var groups [][]stock.Sale
		for _, id := range ids {
			groups = append(groups, []stock.Sale{sale(id, id, id, 1)})
		}
		p.recordAll(groups)
		expect.Equal(t, "items sold", p.number("SELECT COUNT(*) FROM redlatch_stock_items WHERE sold = 1"), 1001)
	})
}

func TestTimesComeFromTheDatabaseInUTC(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p, s := borrowing(t, awkward(t, d)), sale("a", "1", "", 1)
		when := func(column string) time.Time {
			var text string
			expect.Nil(t, p.db.QueryRow("SELECT "+column+" FROM redlatch_stock_sales").Scan(&text))
			if d.Kind == sqltest.SQLite {
				return expect.Must(time.Parse(time.DateTime, text))
			}
			return expect.Must(time.Parse(time.RFC3339, text))
		}
		p.create(plenty("a")...)
		p.record("[true]", s)
		expect.Equal(t, "refunds", p.number("SELECT COUNT(refunded_at) FROM redlatch_stock_sales"), 0)
		expect.Equal(t, "sold lately", time.Since(when("sold_at")).Abs() < 10*time.Minute, true)

		p.exec("UPDATE redlatch_stock_sales SET sold_at = '2001-06-01 00:00:00'")
		p.record("[true]", refund(s))
		expect.Equal(t, "refunded lately", time.Since(when("refunded_at")).Abs() < 10*time.Minute, true)
		p.exec("UPDATE redlatch_stock_sales SET refunded_at = '2002-06-01 00:00:00'")
		p.record("[true true]", s, refund(s))
		expect.Equal(t, "years after repeats", fmt.Sprint(when("sold_at").Year(), when("refunded_at").Year()), "2001 2002")
	})
}

func TestCallWaitsForALockOnlyAsLongAsItsContext(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		p := owning(t, d)
		p.create(plenty("a")...)
		tx := p.hold("UPDATE redlatch_stock_items SET revision = 2")
		together(t, 2, func(int) error {
			if _, err := p.Record(expect.Within(t, 200*time.Millisecond), singles("a", []string{"1"})); !errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("got %w, want the context's error", err)
			}
			return nil
		})
		expect.Equal(t, "the revision that a reader sees", p.item("a").Revision, 1)
		expect.Nil(t, tx.Commit())
		p.record("[true]", sale("a", "1", "someone else", 1))
	})
}
