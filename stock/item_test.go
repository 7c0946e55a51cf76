package stock_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
)

func TestRepeatedCreateNeverRefills(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		together(t, expect.Numbered("", 8), func(string) error { return p.Create(p.ctx, stock.Item{ID: "sku", Quantity: 2}) })
		p.sell("a")
		expect.Nil(t, p.Restock(p.ctx, "sku", "r", 3))
		p.create("sku", 2, 0)
		expect.Is(t, p.Create(p.ctx, stock.Item{ID: "sku", Quantity: 2, PerBuyer: 1}), stock.ErrConflict)
		err := p.CreateAll(p.ctx, []stock.Item{{ID: "new", Quantity: 1}, {ID: "sku", Quantity: 9}})
		expect.Is(t, err, stock.ErrConflict)
		blamed, _ := errors.AsType[*stock.ItemError](err)
		expect.Equal(t, "the item at fault", blamed.Item, "sku")
		p.wantLevels("sku", 4, 0, 1)
		_, err = p.Levels(p.ctx, "new")
		expect.Is(t, err, stock.ErrNoItem)
	})
}

func TestRestockCountsOnceForEachID(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		expect.Is(t, p.Restock(p.ctx, "sku", "r", 1), stock.ErrNoItem)
		p.create("sku", 0, 0)
		ids := expect.Numbered("r", 10)
		together(t, append(ids, ids...), func(id string) error { return p.Restock(p.ctx, "sku", id, 3) })
		expect.Is(t, p.Restock(p.ctx, "sku", "r1", 4), stock.ErrConflict)
		p.wantLevels("sku", 30, 0, 0)
	})
}

func TestRestockIsNotRepeatedByACallThatReadTheTermsJustAfterIt(t *testing.T) {
	t.Parallel()
	direct, server := fresh(t, long, stock.Config{})
	direct.create("sku", 0, 0)
	direct.wantLevels("sku", 0, 0, 0) // loads the script
	proxy := redistest.NewProxy(t, server.Addr)
	p, fault := newPeer(t, proxy.Addr, long, stock.Config{}), proxy.Once(redistest.HoldRequest, "\r\namend\r\n")
	restock := background(func() error { return p.Restock(p.ctx, "sku", "r", 3) })
	expect.Event(t, fault.Struck)
	server.Do("HSET", skuKey, "rr", "3") // as if the terms that it has read had included the restock
	fault.Release()
	expect.Nil(t, expect.Event(t, restock))
	p.wantLevels("sku", 0, 0, 0)
}

func TestOpeningAndClosingTimes(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		now := time.UnixMicro(time.Now().UnixMicro())
		item := stock.Item{ID: "sku", Quantity: 5, PerBuyer: 2, Opens: now.Add(time.Hour), Closes: now.Add(2 * time.Hour), Retention: time.Hour}
		expect.Nil(t, p.Create(p.ctx, item))
		expect.Equal(t, "status", expect.Must(p.Status(p.ctx, "sku")),
			stock.Status{Item: item, Free: 5, Phase: stock.Upcoming, Stored: config.Store != nil})
		expect.Is(t, p.try("a", "a", 1), stock.ErrNotOpen)

		expect.Nil(t, p.Reschedule(p.ctx, "sku", now, item.Closes))
		first := p.reserve("a")
		expect.Nil(t, p.Reschedule(p.ctx, "sku", time.Time{}, now))
		expect.Is(t, p.try("b", "b", 1), stock.ErrEnded)
		expect.Equal(t, "phase", expect.Must(p.Status(p.ctx, "sku")).Phase, stock.Closed)
		expect.Equal(t, "the repeat", p.reserve("a"), first)
		expect.Nil(t, p.Confirm(p.ctx, "sku", "a"))
	})
}

func TestRemove(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		a, server := fresh(t, long, config)
		b := newPeer(t, server.Addr, long, config)
		a.create("sku", 500, 0)
		b.sell(expect.Numbered("o", 200)...)
		b.reserve("held")
		expect.Is(t, a.Remove(a.ctx, "sku"), stock.ErrConflict)
		expect.Nil(t, errors.Join(b.Cancel(b.ctx, "sku", "held"), a.Remove(a.ctx, "sku"), a.Remove(a.ctx, "sku")))
		expect.Is(t, b.try("late", "late", 1), stock.ErrNoItem)
		expect.Equal(t, "the item's key", server.Do("EXISTS", skuKey), "0")
		expect.Equal(t, "items", len(expect.Must(b.List(b.ctx))), 0)
		redistest.Eventually(t, "Redis has freed it in the background", func() bool { return server.Number("lazyfreed_objects") == 1 })

		if err := b.Create(b.ctx, stock.Item{ID: "sku", Quantity: 7}); config.Store != nil {
			expect.Is(t, err, stock.ErrConflict)
			b.create("sku", 500, 0) // as at start-up
			expect.Is(t, b.try("late", "late", 1), stock.ErrNoItem)
		} else {
			a.wantLevels("sku", 7, 0, 0)
		}
		a.create("typo", 1000, 0)
		expect.Nil(t, a.Remove(a.ctx, "typo"))
		b.create("typo", 100, 0)
		a.wantLevels("typo", 100, 0, 0)
	})
}

func TestFinishedItemGoesAfterItsRetention(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		past := time.Now().Add(-time.Hour)
		expect.Nil(t, p.CreateAll(p.ctx, []stock.Item{
			{ID: "kept", Closes: past}, {ID: "endless", Retention: moment}, {ID: "sku", Quantity: 1, Retention: moment},
			{ID: "gone", Closes: past, Retention: time.Minute},
		}))
		p.reserve("held")
		expect.Nil(t, p.Reschedule(p.ctx, "sku", time.Time{}, past))

		newPeer(t, server.Addr, brisk, config) // which has never used them
		redistest.Eventually(t, "the item is gone", func() bool { return server.Do("EXISTS", keys.Item("gone")) == "0" })
		expect.Nil(t, p.Confirm(p.ctx, "sku", "held"))
		redistest.Eventually(t, "the item with a hold is gone", func() bool { return server.Do("EXISTS", skuKey) == "0" })
		expect.Equal(t, "items", len(expect.Must(p.List(p.ctx))), 2)
	})
}

func TestCreateAtStartUpRefillsNoFinishedSale(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, brisk, config)
		item := stock.Item{ID: "sku", Quantity: 1, Retention: moment}
		expect.Nil(t, errors.Join(p.Create(p.ctx, item), p.Reschedule(p.ctx, "sku", time.Time{}, time.Now())))
		redistest.Eventually(t, "the item is gone", func() bool { return server.Do("EXISTS", skuKey) == "0" })
		expect.Nil(t, p.Create(p.ctx, item))
		expect.Text(t, p.try("o", "o", 1), "retention is over")
		expect.Is(t, p.Create(p.ctx, stock.Item{ID: "sku", Quantity: 2}), stock.ErrConflict)
		expect.Nil(t, p.Remove(p.ctx, "sku"))
		p.create("sku", 2, 0)
		p.wantLevels("sku", 2, 0, 0)
	})
}

func TestShelvesThatRetireAnItemAtOnceDoNotBringItBack(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		item := stock.Item{ID: "sku", Quantity: 1, Closes: time.Now(), Retention: moment}
		expect.Nil(t, p.Create(p.ctx, item))
		proxy := redistest.NewProxy(t, server.Addr)
		take := proxy.Once(redistest.HoldRequest, "\r\ntake\r\n")
		peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), brisk, config)
		expect.Event(t, take.Struck)
		newPeer(t, server.Addr, brisk, config)
		redistest.Eventually(t, "the item is gone", func() bool { return server.Do("EXISTS", skuKey) == "0" })
		nextRound := proxy.Once(redistest.HoldRequest, "\r\nsurvey\r\n")
		take.Release()
		expect.Event(t, nextRound.Struck)
		nextRound.Release()

		item.Closes = time.Time{}
		expect.Nil(t, p.Create(p.ctx, item))
		expect.Is(t, p.try("o", "o", 1), stock.ErrNoItem)
		if config.Store != nil {
			_, err := p.Audit(p.ctx, "sku")
			expect.Is(t, err, stock.ErrNoItem)
		}
	})
}

func TestStoppedItemGoesAfterItsRetention(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{})
	expect.Nil(t, p.Create(p.ctx, stock.Item{ID: "sku", Closes: time.Now(), Retention: moment}))
	server.Do("HSET", skuKey, "halt", "stopped")
	newPeer(t, server.Addr, brisk, stock.Config{})
	redistest.Eventually(t, "the item is gone", func() bool { return server.Do("EXISTS", skuKey) == "0" })
}

func TestManyItemsAreListedInOrder(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		items := make([]stock.Item, 700)
		for i := range items {
			items[i] = stock.Item{ID: strconv.Itoa(1699 - i), Quantity: int64(699 - i)}
		}
		expect.Nil(t, p.CreateAll(p.ctx, items))
		list := expect.Must(p.List(p.ctx))
		expect.Equal(t, "items", len(list), len(items))
		for i, status := range list {
			expect.Equal(t, "free units of "+status.ID, status.Free, int64(i))
		}
	})
}

func TestUnknownItemLeavesNothingInRedis(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		before := server.Do("DBSIZE")
		_, auditErr := p.Audit(p.ctx, "sku")
		for _, err := range []error{p.try("o", "b", 1), p.Cancel(p.ctx, "sku", "o"), p.Refund(p.ctx, "sku", "o")} {
			expect.Is(t, err, stock.ErrNoItem)
		}
		expect.Equal(t, "Audit fails", auditErr != nil, true)
		expect.Equal(t, "keys", server.Do("DBSIZE"), before)
	})
}

func TestOtherFormatIsRefusedAndLeftAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		p.create("other", 1, 0)
		for _, plant := range [][]string{{"HSET", skuKey, "epoch", "2 from the future"}, {"HSET", skuKey, "terms", "junk"}, {"SET", skuKey, "a string"}} {
			server.Do("DEL", skuKey)
			server.Do(plant...)
			dump := server.Do("DUMP", skuKey)
			for _, err := range []error{p.try("o", "b", 1), p.Create(p.ctx, stock.Item{ID: "sku"}), p.Remove(p.ctx, "sku")} {
				expect.Text(t, err, "newer release")
			}
			expect.Equal(t, "the key is unchanged", server.Do("DUMP", skuKey) == dump, true)
			p.wantLevels("other", 1, 0, 0)
		}
	})
}
