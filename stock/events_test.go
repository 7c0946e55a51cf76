package stock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
	"github.com/redlatch/redlatch/stock"
)

// withEvents returns the same client with a shelf that sends its events to a queue.
func (p *peer) withEvents() *peer {
	config := p.config
	config.Events = expect.Must(queue.New[stock.Event](p.client, "events", queue.Config{}))
	return p.with(config)
}

// consume returns the events in the peer's queue.
func (p *peer) consume() <-chan stock.Event {
	events := make(chan stock.Event, 10000)
	ctx, cancel := context.WithCancel(p.ctx)
	done := background(func() error {
		return p.config.Events.Work(ctx, func(_ context.Context, job queue.Job[stock.Event]) error {
			events <- job.Payload
			return nil
		})
	})
	p.t.Cleanup(func() {
		cancel()
		expect.Equal(p.t, "Work ends with an error", <-done != nil, true)
	})
	return events
}

type change struct {
	order string
	state stock.State
}

// wantEvents takes just these changes, in any order.
func wantEvents(t *testing.T, events <-chan stock.Event, changes ...change) {
	t.Helper()
	wanted := map[change]bool{}
	for _, c := range changes {
		wanted[c] = true
	}
	for range changes {
		e := expect.Event(t, events)
		c := change{e.Order.Order, e.State}
		if !wanted[c] || e.Item != "sku" || e.Buyer != c.order || e.Quantity != 1 || time.Since(e.At).Abs() > time.Minute {
			t.Fatalf("unexpected %+v", e)
		}
		delete(wanted, c)
	}
}

func TestEachChangeIsOneEvent(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		silent, server := fresh(t, long, config)
		silent.create("sku", 2000, 0)
		p := newPeer(t, server.Addr, brisk, config).withEvents()
		newPeer(t, server.Addr, brisk, config).withEvents() // a second relay
		events := p.consume()

		var changes []change
		orders := append(expect.Numbered("o", 500), oddIDs...)
		for _, order := range orders {
			changes = append(changes, change{order, stock.Reserved}, change{order, stock.Sold})
		}
		p.sell(append(orders, orders...)...)
		wantEvents(t, events, changes...)

		silent.reserve("gone")
		expect.Nil(t, errors.Join(silent.Cancel(p.ctx, "sku", "gone"), silent.Cancel(p.ctx, "sku", "never"), silent.Refund(p.ctx, "sku", "o1")))
		silent.holdingFor(100 * time.Millisecond).reserve("slow") // and then no call on the item
		wantEvents(t, events, change{"gone", stock.Reserved}, change{"gone", stock.Cancelled}, change{"o1", stock.Refunded},
			change{"slow", stock.Reserved}, change{"slow", stock.Lapsed})
		expect.Nil(t, p.Remove(p.ctx, "sku"))
		expect.Equal(t, "other events", len(events), 0)
	})
}

func TestEventsOutliveTheirRelayAndHoldUpRemoval(t *testing.T) {
	t.Parallel()
	silent, server := fresh(t, long, stock.Config{})
	silent.create("sku", 5, 0)
	proxy := redistest.NewProxy(t, server.Addr)
	dying := newPeer(t, proxy.Addr, time.Second, stock.Config{}).withEvents()
	fault := proxy.Once(redistest.HoldRequest, `"state":"reserved"`)
	dying.reserve("o")
	expect.Event(t, fault.Struck)
	proxy.Cut()

	expect.Nil(t, silent.Confirm(silent.ctx, "sku", "o"))
	expect.Text(t, silent.Remove(silent.ctx, "sku"), "events to deliver")
	p := silent.withEvents()
	expect.Nil(t, p.Remove(p.ctx, "sku"))
	wantEvents(t, p.consume(), change{"o", stock.Reserved}, change{"o", stock.Sold})
}

func TestSalesAreAnnouncedAgainAfterRedisLostThem(t *testing.T) {
	t.Parallel()
	silent, server := fresh(t, long, stock.Config{Store: newGatedStore(t)})
	silent.create("sku", 5, 0)
	gone := newPeer(t, server.Addr, long, silent.config).withEvents()
	gone.sell("a", "b")
	expect.Nil(t, errors.Join(gone.Refund(gone.ctx, "sku", "b"), gone.client.Close()))
	server.Do("FLUSHALL")
	silent.wantLevels("sku", 4, 0, 1) // the shelf that rebuilds it has no queue
	p := silent.withEvents()
	p.wantLevels("sku", 4, 0, 1)
	wantEvents(t, p.consume(), change{"a", stock.Sold}, change{"b", stock.Refunded})
}

func TestStoppedItemStillDeliversItsEvents(t *testing.T) {
	t.Parallel()
	silent, server := fresh(t, long, stock.Config{})
	silent.create("sku", 5, 0)
	p := silent.withEvents()
	p.wantLevels("sku", 5, 0, 0)
	silent.sell("o")
	server.Do("HSET", skuKey, "halt", "stopped")
	expect.Is(t, silent.Remove(p.ctx, "sku"), stock.ErrConflict)
	expect.Nil(t, p.Remove(p.ctx, "sku"))
	wantEvents(t, p.consume(), change{"o", stock.Reserved}, change{"o", stock.Sold})
}
