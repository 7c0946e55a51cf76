package stock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
)

// lose sells "kept" and holds "held" out of four units, and then sells "lost" in writes that Redis forgets. It returns the
// seller, where Redis then is, and what lets the seller reach it again.
func lose(t *testing.T, loss redistest.Loss, config stock.Config) (seller *peer, addr string, heal func()) {
	t.Helper()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	seller = newPeer(t, proxy.Addr, redistest.LossLease, config).declare()
	seller.create("sku", 4, 1)
	seller.sell("kept")
	seller.reserve("held")
	strike := loss(t, server)
	seller.sell("lost")
	proxy.Cut() // so that a newcomer can be the first to look
	addr = strike()
	proxy.Redirect(addr)
	return seller, addr, proxy.Heal
}

func TestItemRebuildsItselfAfterAnyLoss(t *testing.T) {
	t.Parallel()
	for name, loss := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := newGatedStore(t)
			_, addr, _ := lose(t, loss, stock.Config{Store: store})
			p := newPeer(t, addr, redistest.LossLease, stock.Config{Store: store})
			expect.Is(t, p.try("second", "lost", 1), stock.ErrBuyerLimit)
			p.create("sku", 4, 1)
			p.wantState("lost", stock.Sold)

			if err := p.Confirm(p.ctx, "sku", "held"); errors.Is(err, stock.ErrNoOrder) {
				p.sell("instead")
			} else {
				expect.Nil(t, err)
			}
			p.sell("last")
			expect.Is(t, p.try("late", "late", 1), stock.ErrSoldOut)
			expect.Equal(t, "sales", sales(t, store, "sku"), 4)
			expect.Equal(t, "rebuilds", store.fences.Load(), 1)
			p.wantAgreement("sku")
		})
	}
}

func TestItemWithNoStoreStopsAfterAnyLossUntilResumed(t *testing.T) {
	t.Parallel()
	for name, loss := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seller, addr, heal := lose(t, loss, stock.Config{})
			p := newPeer(t, addr, redistest.LossLease, stock.Config{})
			if err := p.try("o", "b", 1); !errors.Is(err, stock.ErrNoItem) {
				expect.Is(t, err, stock.ErrStopped)
			}
			heal()
			seller.reconnect()
			err := seller.try("o", "b", 1)
			expect.Is(t, err, stock.ErrStopped)
			expect.Text(t, err, "redlatch stock resume")

			item := stock.Item{ID: "sku", Quantity: 4, PerBuyer: 1}
			expect.Is(t, p.Create(p.ctx, item), stock.ErrStopped)
			expect.Equal(t, "phase", expect.Must(p.List(p.ctx))[0].Phase, stock.Stopped)
			expect.Nil(t, p.Resume(p.ctx, item, 2))
			expect.Is(t, p.Resume(p.ctx, item, 0), stock.ErrConflict)
			expect.Nil(t, errors.Join(p.Create(p.ctx, item), seller.Cancel(p.ctx, "sku", "held")))
			seller.wantLevels("sku", 2, 0, 2)
		})
	}
}

func TestStartUpAfterALossIsNoFreshStart(t *testing.T) {
	t.Parallel()
	idle, server := fresh(t, redistest.LossLease, stock.Config{})
	idle.create("sku", 1, 0)
	idle.sell("o")
	server.Restart()

	p := newPeer(t, server.Addr, 2*redistest.LossLease, stock.Config{})
	created := background(func() error { return p.Create(p.ctx, stock.Item{ID: "new", Quantity: 1}) })
	expect.Is(t, p.Create(p.ctx, stock.Item{ID: "sku", Quantity: 1}), stock.ErrStopped)
	expect.Nil(t, expect.Event(t, created))
	expect.Equal(t, "the wait is logged", p.log.Count("a new item waits") > 0, true)
}

func TestEvictedItemIsKnownAsLostToANewcomer(t *testing.T) {
	t.Parallel()
	a, server := fresh(t, long, stock.Config{})
	a.create("sku", 1, 0)
	server.Do("DEL", skuKey)
	b := newPeer(t, server.Addr, long, stock.Config{})
	expect.Is(t, b.Create(b.ctx, stock.Item{ID: "sku", Quantity: 1}), stock.ErrStopped)
	server.Do("DEL", skuKey)
	expect.Is(t, b.with(stock.Config{Store: newGatedStore(t)}).Create(b.ctx, stock.Item{ID: "sku", Quantity: 1}), stock.ErrStoreMismatch)
	expect.Nil(t, b.Resume(b.ctx, stock.Item{ID: "sku", Quantity: 5}, 0)) // it had been restocked
	b.create("sku", 1, 0)
	b.wantLevels("sku", 5, 0, 0)
	expect.Nil(t, b.Remove(b.ctx, "sku"))
	a.create("sku", 2, 0)
}

func TestResumeKeepsTheHoldsThatFit(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{})
	p.create("sku", 4, 1)
	p.sell("sold")
	p.reserve("older")
	p.reserve("newer")
	server.Do("SAVE")
	server.Restart()
	p.reconnect()

	status := expect.Must(p.Status(p.ctx, "sku"))
	expect.Equal(t, "what Redis kept", status.Levels, stock.Levels{Free: 1, Held: 2, Sold: 1})
	expect.Is(t, p.Resume(p.ctx, status.Item, 0), stock.ErrConflict)
	expect.Is(t, p.try("o", "b", 1), stock.ErrStopped)
	expect.Nil(t, p.Resume(p.ctx, status.Item, 3))
	p.wantLevels("sku", 0, 1, 3)
	p.wantState("newer", stock.Lapsed)
	expect.Nil(t, errors.Join(p.Confirm(p.ctx, "sku", "older"), p.Refund(p.ctx, "sku", "sold"), p.try("again", "newer", 1)))
}

func TestRebuildKeepsTheHoldsThatFit(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{Store: newGatedStore(t)})
	p.create("sku", 6, 1)
	p.sell("refunded")
	brief := p.holdingFor(300 * time.Millisecond).reserve("brief")
	for _, order := range []string{"older", "twice", "paid", "newer"} {
		p.reserve(order)
	}
	server.Do("SAVE")
	for _, order := range []string{"older", "twice", "newer"} {
		expect.Nil(t, p.Cancel(p.ctx, "sku", order))
	}
	expect.Nil(t, errors.Join(p.Refund(p.ctx, "sku", "refunded"), p.Restock(p.ctx, "sku", "r", 1)))
	expect.Nil(t, errors.Join(p.try("other", "twice", 1), p.Confirm(p.ctx, "sku", "other")))
	p.awaitLapse(brief)
	p.sell("paid", "a", "b", "c", "d")
	server.Restart()
	p.reconnect()

	p.wantLevels("sku", 0, 1, 6)
	for order, state := range map[string]stock.State{
		"refunded": stock.Refunded, "older": stock.Reserved, "twice": stock.Lapsed, "paid": stock.Sold, "newer": stock.Lapsed,
	} {
		p.wantState(order, state)
	}
	p.wantAgreement("sku")
}

func TestHoldOverTheBuyersLimitDoesNotSurviveARebuild(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{Store: newGatedStore(t)})
	p.create("sku", 5, 1)
	p.reserve("first")
	server.Do("SAVE")
	expect.Nil(t, errors.Join(p.Cancel(p.ctx, "sku", "first"), p.try("second", "first", 1), p.Confirm(p.ctx, "sku", "second")))
	server.Restart()
	p.reconnect()
	p.wantLevels("sku", 4, 0, 1)
}

func TestCommitFromBeforeARebuildIsRefused(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	a, server := fresh(t, long, stock.Config{Store: store})
	b := newPeer(t, server.Addr, long, stock.Config{Store: store})
	a.create("sku", 1, 0)
	a.reserve("slow")
	stop := store.beforeRecord.arm()
	confirm := background(func() error { return a.Confirm(a.ctx, "sku", "slow") })
	expect.Event(t, stop.reached)

	server.Do("FLUSHALL")
	b.reserve("next")
	stop.outcome <- nil
	expect.Is(t, expect.Event(t, confirm), stock.ErrNoOrder)
	expect.Nil(t, b.Confirm(b.ctx, "sku", "next"))
	expect.Equal(t, "rebuilds", store.fences.Load(), 1)
}

func TestTwoPrimariesNeverSellOneUnitTwice(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	a, _ := fresh(t, long, stock.Config{Store: store})
	b, _ := fresh(t, long, stock.Config{Store: store})
	a.create("sku", 1, 0)
	a.reserve("a")
	b.sell("b")
	expect.Is(t, a.Confirm(a.ctx, "sku", "a"), stock.ErrExpired)
	a.wantLevels("sku", 0, 0, 1)
	expect.Equal(t, "sales", sales(t, store, "sku"), 1)

	// Neither denies what the other has sold.
	expect.Nil(t, a.Restock(a.ctx, "sku", "more", 2))
	a.sell("c")
	expect.Nil(t, b.Confirm(b.ctx, "sku", "c"))
	b.sell("d")
	expect.Nil(t, a.Refund(a.ctx, "sku", "d"))
	expect.Equal(t, "sales", sales(t, store, "sku"), 2)
}

func TestRebuildSurvivesALossAndTheDeathOfItsClient(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	a, server := fresh(t, time.Second, stock.Config{Store: store})
	a.create("sku", 2000, 1)
	a.sell(expect.Numbered("o", 1200)...)
	expect.Nil(t, a.client.Close())
	server.Do("FLUSHALL")

	// The first rebuild is stalled until Redis has lost its claim, and the second until its client is cut off.
	proxy := redistest.NewProxy(t, server.Addr)
	stop := store.afterSales.arm()
	b := newPeer(t, proxy.Addr, time.Second, stock.Config{Store: store})
	ctx, cancel := context.WithCancel(b.ctx)
	gaveUp := background(func() error { return b.Confirm(ctx, "sku", "o1") })
	expect.Event(t, stop.reached)
	server.Do("FLUSHALL")
	second := store.afterSales.arm()
	stop.outcome <- nil
	expect.Event(t, second.reached)
	proxy.Cut()
	cancel()
	expect.Is(t, expect.Event(t, gaveUp), context.Canceled)

	c := newPeer(t, server.Addr, time.Second, stock.Config{Store: store})
	c.sell("late")
	proxy.Heal()
	b.reconnect()
	second.outcome <- nil // with a list of sales that is out of date
	b.wantLevels("sku", 799, 0, 1201)
	c.wantAgreement("sku")
}

func TestRebuildGivesUpIfRedisKeepsLosingTheItem(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("sku", 1, 0)
	server.Do("DEL", skuKey)
	stop := store.afterSales.arm()
	result := background(func() error { return p.try("o", "o", 1) })
	for range 4 {
		expect.Event(t, stop.reached)
		server.Do("DEL", skuKey)
		reached := stop
		stop = store.afterSales.arm()
		reached.outcome <- nil
	}
	err := expect.Event(t, result)
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "memory")
}

func TestClientsThatRaceToRebuildDoItOnce(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	quick, server := fresh(t, long, stock.Config{Store: store})
	quick.create("sku", 1, 0)
	server.Do("DEL", skuKey)
	proxy := redistest.NewProxy(t, server.Addr)
	slow, fault := newPeer(t, proxy.Addr, long, stock.Config{Store: store}), proxy.Once(redistest.HoldRequest, "\r\ntake\r\n")
	result := background(func() error { return slow.try("slow", "slow", 1) })
	expect.Event(t, fault.Struck)
	quick.reserve("quick")
	fault.Release()
	expect.Is(t, expect.Event(t, result), stock.ErrSoldOut)
	expect.Equal(t, "rebuilds", store.fences.Load(), 1)
}

func TestLostItemOfAStoreIsNotResumedWithoutIt(t *testing.T) {
	t.Parallel()
	bare, server := fresh(t, long, stock.Config{})
	stored := bare.with(stock.Config{Store: newGatedStore(t)})
	stored.create("sku", 1, 0)
	server.Do("DEL", skuKey)
	expect.Is(t, bare.Resume(bare.ctx, stock.Item{ID: "sku", Quantity: 1}, 0), stock.ErrStoreMismatch)
	server.Do("FLUSHALL")
	expect.Is(t, bare.Resume(bare.ctx, stock.Item{ID: "sku", Quantity: 1}, 0), stock.ErrStoreMismatch)
	server.Do("FLUSHALL")
	expect.Must(stored.Audit(bare.ctx, "sku"))
	newcomer := bare.with(stock.Config{})
	expect.Is(t, newcomer.Resume(bare.ctx, stock.Item{ID: "sku", Quantity: 1}, 0), stock.ErrStoreMismatch)
	stored.wantLevels("sku", 1, 0, 0)

	// The way out if the database is gone.
	server.Do(append([]string{"DEL"}, stored.Keys("sku")...)...)
	bare.with(stock.Config{Store: newGatedStore(t)}).create("sku", 2, 0)
}

func TestItemInUseIsListedAgainAfterTheCatalogIsLost(t *testing.T) {
	t.Parallel()
	a, server := fresh(t, long, stock.Config{})
	a.create("sku", 1, 0)
	server.Do("DEL", keys.Catalog)
	b := newPeer(t, server.Addr, brisk, stock.Config{})
	b.create("other", 1, 0) // which waits out the pause
	b.sell("o")
	redistest.Eventually(t, "both are listed", func() bool { return len(expect.Must(b.List(b.ctx))) == 2 })
}

func TestRollbackOnTheSameServerIsNoticedByThoseWhoSawTheWrites(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{})
	p.create("sku", 1, 0)
	dump := server.Do("DUMP", skuKey)
	p.sell("a")
	server.Do("RESTORE", skuKey, "0", dump, "REPLACE")
	expect.Is(t, p.try("b", "b", 1), stock.ErrStopped)
}
