package stock_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
)

func TestCartIsAllOrNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		p.create("a", 5, 0)
		p.create("b", 5, 0)
		p.create("empty", 0, 0)
		err := p.tryCart(cart("o", "a", "empty", "b"))
		expect.Is(t, err, stock.ErrSoldOut)
		expect.Text(t, err, `"empty"`)
		expect.Is(t, p.tryCart(cart("o", "a", "unknown")), stock.ErrNoItem)
		expect.Nil(t, p.Cancel(p.ctx, "b", "overtaken"))
		expect.Is(t, p.tryCart(cart("overtaken", "a", "b")), stock.ErrCancelled)

		expect.Nil(t, errors.Join(p.tryCart(cart("cancelled", "a", "b")), p.Cancel(p.ctx, "b", "cancelled")))
		expect.Is(t, p.Confirm(p.ctx, "a", "cancelled"), stock.ErrCancelled)
		p.awaitLapse(expect.Must(p.holdingFor(moment).ReserveCart(p.ctx, cart("lapsed", "a", "b")))[0])
		expect.Is(t, p.Confirm(p.ctx, "b", "lapsed"), stock.ErrExpired)
		p.wantLevels("a", 5, 0, 0)
		p.wantLevels("b", 5, 0, 0)

		expect.Nil(t, errors.Join(p.tryCart(cart("o", "a", "b")), p.Confirm(p.ctx, "b", "o")))
		expect.Is(t, p.Cancel(p.ctx, "a", "o"), stock.ErrSold)
		p.wantLevels("a", 4, 0, 1)
		expect.Nil(t, p.Refund(p.ctx, "a", "o"))
		p.wantLevels("a", 5, 0, 0)
		p.wantLevels("b", 4, 0, 1)
	})
}

func TestRepeatedCartIsTheSameOnlyWithTheSameItems(t *testing.T) {
	t.Parallel()
	p, _ := fresh(t, long, stock.Config{})
	for _, item := range []string{"a", "b", "c", "d"} {
		p.create(item, 1, 0)
	}
	first, again := expect.Must(p.ReserveCart(p.ctx, cart("o", "a", "b", "c"))), expect.Must(p.ReserveCart(p.ctx, cart("o", "c", "b", "a")))
	slices.Reverse(again)
	expect.Equal(t, "the same reservations", slices.Equal(first, again), true)
	for _, items := range [][]string{{"a"}, {"a", "b"}, {"d", "a", "b", "c"}} {
		expect.Is(t, p.tryCart(cart("o", items...)), stock.ErrConflict)
	}
	p.wantLevels("d", 1, 0, 0)
}

func TestCartsInOppositeOrderLeaveNothingUnsold(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, _ := fresh(t, long, config)
		p.create("a", 50, 1)
		p.create("b", 50, 1)
		var sold, cancelled atomic.Int64
		together(t, expect.Numbered("o", 200), func(order string) error {
			c := cart(order, "a", "b")
			if order[len(order)-1]%2 == 0 {
				slices.Reverse(c.Lines)
			}
			if err := p.tryCart(c); errors.Is(err, stock.ErrSoldOut) {
				return nil
			} else if err != nil {
				return err
			}
			sold.Add(1)
			return nil
		})
		expect.Equal(t, "carts", sold.Load(), 50)

		// Confirm on one item races Cancel on the other.
		together(t, expect.Numbered("o", 200), func(order string) error {
			if _, err := p.Order(p.ctx, "a", order); err != nil {
				return nil //nolint:nilerr // it got nothing
			}
			cancel := background(func() error { return p.Cancel(p.ctx, "a", order) })
			confirmErr, cancelErr := p.Confirm(p.ctx, "b", order), <-cancel
			if cancelErr == nil && errors.Is(confirmErr, stock.ErrCancelled) {
				cancelled.Add(1)
			} else if confirmErr != nil || !errors.Is(cancelErr, stock.ErrSold) {
				t.Errorf("Confirm gave %v and Cancel %v", confirmErr, cancelErr)
			}
			return nil
		})
		p.wantLevels("a", cancelled.Load(), 0, 50-cancelled.Load())
		p.wantLevels("b", cancelled.Load(), 0, 50-cancelled.Load())
	})
}

func TestCartThatLosesOneItemsHoldLosesAll(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("a", 5, 0)
	p.create("b", 5, 0)
	expect.Nil(t, errors.Join(p.tryCart(cart("held", "a", "b")), p.tryCart(cart("paying", "a", "b"))))

	stop := store.beforeRecord.arm()
	confirm := background(func() error { return p.Confirm(p.ctx, "b", "paying") })
	expect.Event(t, stop.reached)
	server.Do("DEL", keys.Item("a"))
	p.wantLevels("a", 5, 0, 0)
	stop.outcome <- nil

	expect.Is(t, expect.Event(t, confirm), stock.ErrExpired)
	expect.Is(t, p.Confirm(p.ctx, "b", "held"), stock.ErrExpired)
	p.wantLevels("b", 5, 0, 0)
	expect.Equal(t, "sales", sales(t, store, "a")+sales(t, store, "b"), 0)
}

func TestCartThatTheStoreHasIsSoldWhole(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	p, server := fresh(t, long, stock.Config{Store: store})
	p.create("a", 5, 0)
	p.create("b", 5, 0)
	first := expect.Must(p.ReserveCart(p.ctx, cart("o", "a", "b")))
	store.afterRecord.fail()
	expect.Is(t, p.Confirm(p.ctx, "a", "o"), stock.ErrUnknownOutcome)
	server.Do("DEL", keys.Item("a"))

	expect.Is(t, p.Cancel(p.ctx, "b", "o"), stock.ErrSold)
	p.wantLevels("a", 4, 0, 1)
	p.wantLevels("b", 4, 0, 1)
	expect.Equal(t, "the same reservations", slices.Equal(first, expect.Must(p.ReserveCart(p.ctx, cart("o", "a", "b")))), true)
}

// staleLine sells a cart, and then puts one line back as it was while held and drops another, as a loss and Resume can.
func staleLine(t *testing.T) *peer {
	t.Helper()
	p, server := fresh(t, long, stock.Config{})
	p.create("a", 5, 0)
	p.create("b", 5, 0)
	p.create("c", 5, 0)
	expect.Nil(t, p.tryCart(cart("o", "a", "b", "c")))
	held := server.Do("HGET", keys.Item("b"), "oo")
	expect.Nil(t, p.Confirm(p.ctx, "a", "o"))
	server.Do("HSET", keys.Item("b"), "oo", held, "levels", "1 0 0")
	server.Do("HDEL", keys.Item("c"), "oo")
	return p
}

func TestHeldLineOfASoldCartIsSoldToo(t *testing.T) {
	t.Parallel()
	p := staleLine(t)
	expect.Nil(t, p.Confirm(p.ctx, "b", "o"))
	p = staleLine(t)
	expect.Is(t, p.Cancel(p.ctx, "b", "o"), stock.ErrSold)
	p.wantLevels("b", 4, 0, 1)
}

func TestRepeatOfACartThatLostALineGivesBackTheRest(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{Store: newGatedStore(t)})
	p.create("a", 1, 0)
	p.create("b", 1, 0)
	expect.Nil(t, p.tryCart(cart("o", "a", "b")))
	server.Do("DEL", keys.Item("a"))
	expect.Is(t, p.tryCart(cart("o", "a", "b")), stock.ErrExpired)
	p.wantLevels("b", 1, 0, 0)
}

func TestCartWhoseOtherItemIsRemovedEndsAsTheStoreHasIt(t *testing.T) {
	t.Parallel()
	for sold, want := range []error{stock.ErrExpired, nil} {
		store := newGatedStore(t)
		p, server := fresh(t, long, stock.Config{Store: store})
		p.create("a", 1, 0)
		p.create("b", 1, 0)
		expect.Nil(t, p.tryCart(cart("o", "a", "b")))
		[]*gate{&store.beforeRecord, &store.afterRecord}[sold].fail()
		expect.Is(t, p.Confirm(p.ctx, "b", "o"), stock.ErrUnknownOutcome)
		server.Do("DEL", keys.Item("a"))
		expect.Nil(t, p.Remove(p.ctx, "a"))
		expect.Is(t, p.Confirm(p.ctx, "b", "o"), want)
		p.wantLevels("b", int64(1-sold), 0, int64(sold))
	}
}

func TestAuditInTheWayDoesNotDenyACartThatTheStoreHas(t *testing.T) {
	t.Parallel()
	store := newGatedStore(t)
	direct, server := fresh(t, long, stock.Config{Store: store})
	proxy := redistest.NewProxy(t, server.Addr)
	p := newPeer(t, proxy.Addr, long, stock.Config{Store: store})
	p.create("a", 1, 0)
	p.create("b", 1, 0)
	expect.Nil(t, p.tryCart(cart("o", "a", "b")))
	store.afterRecord.fail()
	expect.Is(t, p.Confirm(p.ctx, "a", "o"), stock.ErrUnknownOutcome)
	expect.Must(p.Reconcile(p.ctx, "b"))
	expect.Nil(t, p.Remove(p.ctx, "b"))

	asked := store.afterNoItem.arm()
	confirm := background(func() error { return p.Confirm(p.ctx, "a", "o") })
	expect.Event(t, asked.reached)
	auditing := store.afterSales.arm()
	audit := background(func() error { _, err := direct.Audit(p.ctx, "a"); return err })
	expect.Event(t, auditing.reached)
	void := proxy.Once(redistest.HoldReply, "\r\nvoid\r\n")
	asked.outcome <- nil
	expect.Event(t, void.Struck)
	auditing.outcome <- nil
	expect.Nil(t, expect.Event(t, audit))
	void.Release()
	expect.Nil(t, expect.Event(t, confirm))
}
