package stock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

func TestConfirmWaitsForItsCommitAndOthersShareTheNext(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, _ := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 101, 0)
	first := p.holdingFor(time.Second).reserve("first")
	stop := store.beforeRecord.arm()
	confirms := []<-chan error{background(func() error { return p.Confirm(p.ctx, "sku", "first") })}
	expect.Event(t, stop.reached)
	for _, order := range expect.Numbered("o", 100) {
		p.reserve(order)
		confirms = append(confirms, background(func() error { return p.Confirm(p.ctx, "sku", order) }))
	}

	p.awaitLapse(first)
	p.wantState("first", stock.Confirming)
	p.wantLevels("sku", 0, 101, 0)
	for _, confirm := range confirms {
		expect.Equal(t, "results before the commit", len(confirm), 0)
	}
	stop.outcome <- nil
	for _, confirm := range confirms {
		expect.Nil(t, expect.Event(t, confirm))
	}
	p.wantLevels("sku", 0, 0, 101)
	expect.Equal(t, "sales", sales(t, store, "sku"), 101)
	expect.Equal(t, "few transactions", store.records.Load() < 20, true)
}

func TestAbandonedSaleAndRefundAreFinishedByAnotherClient(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	dying, server := fresh(t, time.Second, stock.Config{Store: store})
	dying.create("sku", 5, 0)
	dying.sell("refunded")
	dying.reserve("before")
	dying.reserve("after")
	store.beforeRecord.fail()
	err := dying.Confirm(dying.ctx, "sku", "before")
	expect.Is(t, err, stock.ErrUnknownOutcome)
	expect.Is(t, err, stock.ErrStoreFailed)
	store.afterRecord.fail()
	expect.Is(t, dying.Confirm(dying.ctx, "sku", "after"), errDown)
	store.beforeRecord.fail()
	expect.Is(t, dying.Refund(dying.ctx, "sku", "refunded"), errDown)
	expect.Nil(t, dying.client.Close())

	watcher := newPeer(t, server.Addr, long, stock.Config{})
	stop := store.beforeRecord.arm()
	failing := newPeer(t, server.Addr, time.Second, stock.Config{Store: store})
	expect.Event(t, stop.reached) // the first to follow them up dies too
	expect.Nil(t, failing.client.Close())
	newPeer(t, server.Addr, brisk, stock.Config{Store: store})
	for order, state := range map[string]stock.State{"before": stock.Sold, "after": stock.Sold, "refunded": stock.Refunded} {
		redistest.Eventually(t, order+" is settled", func() bool { return watcher.state("sku", order) == state })
	}
	watcher.wantLevels("sku", 3, 0, 2)
	expect.Equal(t, "sales", sales(t, store, "sku"), 2)
}

func TestCallerWhoLeavesDuringTheCommitStillGetsTheSale(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, _ := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 1, 0)
	p.reserve("o")
	ctx, cancel := context.WithCancel(p.ctx)
	stop := store.beforeRecord.arm()
	confirm := background(func() error { return p.Confirm(ctx, "sku", "o") })
	expect.Event(t, stop.reached)
	cancel()
	err := expect.Event(t, confirm)
	expect.Is(t, err, context.Canceled)
	expect.Is(t, err, stock.ErrUnknownOutcome)
	stop.outcome <- nil
	redistest.Eventually(t, "the order is sold", func() bool { return p.state("sku", "o") == stock.Sold })
}

func TestCancelAndRefundFinishASaleThatIsUnderWay(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, _ := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 2, 0)
	for _, order := range []string{"a", "b"} {
		p.reserve(order)
		store.beforeRecord.fail()
		expect.Is(t, p.Confirm(p.ctx, "sku", order), errDown)
	}
	expect.Is(t, p.Cancel(p.ctx, "sku", "a"), stock.ErrSold)
	expect.Nil(t, p.Refund(p.ctx, "sku", "b"))
	p.wantState("b", stock.Refunded)
	p.wantLevels("sku", 1, 0, 1)
	expect.Equal(t, "sales", sales(t, store, "sku"), 1)
}

func TestStoreRefusesWhatRedisShouldNotHaveHeld(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		store := newStore(t, d)
		p, server := fresh(t, long, stock.Config{Store: store})
		p.create("sku", 2, 0)
		p.sell("a", "b")
		server.Do("HSET", skuKey, "levels", "0 0 0")
		p.reserve("c")
		expect.Is(t, p.Confirm(p.ctx, "sku", "c"), stock.ErrExpired)
		p.wantLevels("sku", 0, 0, 2)
		p.wantAgreement("sku")
	})
}

func TestAuditReportsAndReconcileRepairs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		redis   []string
		sql     string
		subject string
		free    int64
	}{
		"order missing in Redis": {redis: []string{"HDEL", skuKey, "oa"}, subject: `order "a"`, free: 2},
		"order damaged":          {redis: []string{"HSET", skuKey, "oa", "junk"}, subject: `order "a"`, free: 2},
		"hold damaged":           {redis: []string{"HSET", skuKey, "oheld", "h"}, subject: `order "held"`, free: 3},
		"wrong levels":           {redis: []string{"HSET", skuKey, "levels", "1 4 0"}, subject: "sold units", free: 2},
		"wrong allowance":        {redis: []string{"HSET", skuKey, "ba", "0"}, subject: "buyers' counts", free: 2},
		"item lost":              {redis: []string{"DEL", skuKey}, subject: "the item", free: 3},
		"sale missing in SQL":    {sql: "DELETE FROM redlatch_stock_sales WHERE order_id = 'a'", subject: `order "a"`, free: 2},
		"wrong count in SQL":     {sql: "UPDATE redlatch_stock_items SET sold = 5", subject: "store's count", free: 2},
		"other quantity in SQL":  {sql: "UPDATE redlatch_stock_items SET quantity = 9", subject: "the quantity", free: 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := sqltest.New(t, sqltest.SQLite)
			store := newStore(t, d)
			p, server := fresh(t, long, stock.Config{Store: store})
			p.create("sku", 5, 1)
			p.sell("a", "b")
			p.reserve("held")
			p.wantAgreement("sku")
			if c.sql != "" {
				expect.Equal(t, "rows", expect.Must(expect.Must(d.Open(t).Exec(c.sql)).RowsAffected()), 1)
			} else {
				server.Do(c.redis...)
			}

			for _, examine := range []func(context.Context, string) (stock.Report, error){p.Audit, p.Audit, p.Reconcile} {
				report := expect.Must(examine(p.ctx, "sku"))
				if report.Count == 0 || !strings.Contains(report.Differences[0].Subject, c.subject) {
					t.Fatalf("got %+v", report)
				}
			}
			expect.Equal(t, "sales", sales(t, store, "sku"), 2)
			p.wantAgreement("sku")
			expect.Equal(t, "free units", expect.Must(p.Levels(p.ctx, "sku")).Free, c.free)
			expect.Is(t, p.try("again", "a", 1), stock.ErrBuyerLimit)
		})
	}
}

func TestAuditAndReconcileInMidSaleFindAndCostNothing(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		seller, server := fresh(t, long, stock.Config{Store: newStore(t, d)})
		auditor := newPeer(t, server.Addr, long, stock.Config{Store: newStore(t, d)})
		seller.create("sku", 2000, 1)
		selling, done := context.WithCancel(seller.ctx)
		audits := background(func() error {
			for round := 0; selling.Err() == nil; round++ {
				examine := auditor.Audit
				if round == 1 || round == 3 {
					examine = auditor.Reconcile
				}
				if report, err := examine(auditor.ctx, "sku"); err != nil || report.Count > 0 {
					t.Errorf("got %+v, %v", report, err)
				}
				time.Sleep(100 * time.Millisecond) // lets the sale go on
			}
			return nil
		})
		defer func() {
			done()
			expect.Nil(t, <-audits)
		}()
		together(t, expect.Numbered("o", 2000), func(order string) error {
			err := errors.Join(seller.try(order, order, 1), seller.Confirm(seller.ctx, "sku", order))
			if strings.HasSuffix(order, "0") {
				return errors.Join(err, seller.Refund(seller.ctx, "sku", order))
			}
			return err
		})
		seller.wantLevels("sku", 200, 0, 1800)
	})
}

func TestShelvesThatDifferInTheirStoreAreRefused(t *testing.T) {
	t.Parallel()
	bare, _ := fresh(t, long, stock.Config{})
	stored, elsewhere := bare.with(stock.Config{Store: newGatedStore(t)}), bare.with(stock.Config{Store: newGatedStore(t)})
	stored.create("sku", 5, 0)
	stored.sell("sold")
	bare.reserve("held")
	bare.create("bare", 5, 0)
	_, auditErr := bare.Audit(bare.ctx, "sku")
	_, levelsErr := stored.Levels(bare.ctx, "bare")
	for _, err := range []error{
		bare.Confirm(bare.ctx, "sku", "held"), bare.Refund(bare.ctx, "sku", "sold"), bare.Restock(bare.ctx, "sku", "r", 1),
		bare.Remove(bare.ctx, "sku"), bare.Resume(bare.ctx, stock.Item{ID: "sku"}, 0), bare.Create(bare.ctx, stock.Item{ID: "sku", Quantity: 5}),
		stored.Create(bare.ctx, stock.Item{ID: "bare", Quantity: 5}), elsewhere.Create(bare.ctx, stock.Item{ID: "sku", Quantity: 5}),
		auditErr, levelsErr, bare.tryCart(cart("o", "bare", "sku")),
	} {
		expect.Is(t, err, stock.ErrStoreMismatch)
	}
	bare.wantLevels("sku", 3, 1, 1)
	bare.wantLevels("bare", 5, 0, 0)
}

func TestFailedRebuildIsAnErrorAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 2, 0)
	p.sell("a")
	server.Do("FLUSHALL")
	store.afterSales.fail()
	err := p.try("b", "b", 1)
	expect.Is(t, err, stock.ErrStoreFailed)
	expect.Equal(t, "in doubt", errors.Is(err, stock.ErrUnknownOutcome), false)
	p.wantLevels("sku", 1, 0, 1)
}

func TestRemovalThatReachedOnlyTheStoreIsFinished(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 2, 0)
	store.afterRemove.fail()
	expect.Is(t, p.Remove(p.ctx, "sku"), stock.ErrUnknownOutcome)
	expect.Is(t, p.try("o", "b", 1), stock.ErrNoItem)
	expect.Equal(t, "the item's key", server.Do("EXISTS", skuKey), "0")
}

func TestInterruptedAuditLeavesTheItemOnSale(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	seller, server := fresh(t, long, stock.Config{Store: store})
	seller.create("sku", 2, 0)
	auditor, stop := newPeer(t, server.Addr, long, stock.Config{Store: store}), store.afterSales.arm()
	ctx, interrupt := context.WithCancel(auditor.ctx)
	audit := background(func() error {
		_, err := auditor.Audit(ctx, "sku")
		return errors.Join(err, auditor.client.Close())
	})
	expect.Event(t, stop.reached)
	waiting := background(func() error { return seller.try("o", "o", 1) })
	interrupt()
	expect.Is(t, expect.Event(t, audit), context.Canceled)
	expect.Nil(t, expect.Event(t, waiting))
	expect.Equal(t, "rebuilds", store.fences.Load(), 0)
}

func TestAnotherDatabaseWithTheSameItemChangesNothing(t *testing.T) {
	t.Parallel()
	right, wrong := newGatedStore(t), newGatedStore(t)
	elsewhere, _ := fresh(t, long, stock.Config{Store: wrong})
	elsewhere.create("sku", 900, 0)
	p, _ := fresh(t, long, stock.Config{Store: right})
	p.create("sku", 3, 0)
	q := p.with(stock.Config{Store: wrong})
	_, reconcileErr := q.Reconcile(p.ctx, "sku")
	for _, err := range []error{q.Restock(p.ctx, "sku", "r", 1), q.Remove(p.ctx, "sku"), reconcileErr, errors.Join(q.try("o", "o", 1), q.Confirm(p.ctx, "sku", "o"))} {
		expect.Is(t, err, stock.ErrStoreMismatch)
	}
	expect.Nil(t, p.Confirm(p.ctx, "sku", "o"))
	p.wantLevels("sku", 2, 0, 1)
	elsewhere.wantLevels("sku", 900, 0, 0)
	expect.Equal(t, "rebuilds and stray sales", right.fences.Load()+wrong.fences.Load()+sales(t, wrong, "sku"), 0)
}

func TestRefundUnderWayHoldsUpRemoval(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, _ := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 1, 0)
	p.sell("o")
	store.beforeRecord.fail()
	expect.Is(t, p.Refund(p.ctx, "sku", "o"), stock.ErrUnknownOutcome)
	expect.Is(t, p.Remove(p.ctx, "sku"), stock.ErrConflict)
	expect.Equal(t, "pending orders", expect.Must(p.Audit(p.ctx, "sku")).Pending, 1)
	expect.Nil(t, errors.Join(p.Refund(p.ctx, "sku", "o"), p.Remove(p.ctx, "sku")))
}

func TestClaimedItemHoldsUpNoOtherAndOutlivesItsClaimant(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	watcher, server := fresh(t, long, stock.Config{})
	proxy := redistest.NewProxy(t, server.Addr)
	p, auditor := newPeer(t, server.Addr, brisk, stock.Config{Store: store}), newPeer(t, proxy.Addr, 3*time.Second, stock.Config{Store: store})
	p.create("sku", 5, 0)
	p.create("audited", 5, 0)
	stop := store.afterSales.arm()
	audit := background(func() error { _, err := auditor.Audit(p.ctx, "audited"); return err })
	expect.Event(t, stop.reached)

	p.reserve("o")
	store.beforeRecord.fail()
	expect.Is(t, p.Confirm(p.ctx, "sku", "o"), stock.ErrUnknownOutcome)
	redistest.Eventually(t, "the order is sold", func() bool { return watcher.state("sku", "o") == stock.Sold })

	proxy.Cut()
	stop.outcome <- errDown
	expect.Is(t, expect.Event(t, audit), errDown)
	watcher.wantLevels("audited", 5, 0, 0)
}

func TestStoreServesNoOtherPrefixAndTakesOverNoItemThatHasNone(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	owner, _ := fresh(t, long, stock.Config{Store: store})
	owner.create("sku", 5, 0)

	client := expect.Must(redlatch.New(owner.client.Redis(), redlatch.Config{Prefix: "typo"}))
	defer client.Close()
	stray := expect.Must(stock.New(client, stock.Config{Store: store}))
	bare, _ := fresh(t, long, stock.Config{})
	bare.create("sku", 5, 0)
	bare.sell("o")
	for _, shelf := range []*stock.Shelf{stray, bare.with(stock.Config{Store: store}).Shelf} {
		_, err := shelf.Levels(bare.ctx, "sku")
		expect.Is(t, err, stock.ErrStoreMismatch)
		expect.Is(t, shelf.Create(bare.ctx, stock.Item{ID: "sku", Quantity: 5}), stock.ErrStoreMismatch)
	}
	bare.wantLevels("sku", 4, 0, 1)
	expect.Equal(t, "rebuilds", store.fences.Load(), 0)
}

func TestReconcileWhoseClaimLapsesStartsAgain(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 1, 0)
	expect.Must(store.Restock(p.ctx, "sku", "r", 5)) // which never reached Redis
	stop := store.afterSales.arm()
	done := background(func() error { _, err := p.Reconcile(p.ctx, "sku"); return err })
	expect.Event(t, stop.reached)
	server.Do("HSET", skuKey, "halt", strings.Fields(server.Do("HGET", skuKey, "halt"))[0]+" 1 live")
	stop.outcome <- nil
	expect.Nil(t, expect.Event(t, done))
	p.wantLevels("sku", 6, 0, 0)
}

func TestFloodOfUnknownOrdersAndItemsTakesFewConnections(t *testing.T) {
	t.Parallel()
	db := sqltest.New(t, sqltest.SQLite).Open(t)
	db.SetMaxIdleConns(1000) // so that each one ever opened stays
	p, _ := fresh(t, long, stock.Config{Store: expect.Must(sqlstore.New(t.Context(), db, sqlstore.Config{}))})
	p.create("sku", 1, 0)
	together(t, expect.Numbered("o", 500), func(id string) error {
		return errors.Join(unless(p.Confirm(p.ctx, "sku", id), stock.ErrNoOrder), unless(p.Cancel(p.ctx, id, id), stock.ErrNoItem))
	})
	if open := db.Stats().OpenConnections; open > 4 {
		t.Fatalf("%d connections", open)
	}
}
