package stock_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
)

// lifeCycle uses every kind of call, and does something before each.
func lifeCycle(p *peer, before func()) {
	p.t.Helper()
	for i, call := range []func() error{
		func() error { return p.Create(p.ctx, stock.Item{ID: "sku", Quantity: 3, PerBuyer: 1}) },
		func() error { return p.Create(p.ctx, stock.Item{ID: "{other}", Quantity: 1}) },
		func() error { return p.Restock(p.ctx, "sku", "r", 2) },
		func() error { return p.Reschedule(p.ctx, "sku", time.Time{}, time.Now().Add(time.Hour)) },
		func() error { return p.try("a", "a", 1) },
		func() error { return p.Confirm(p.ctx, "sku", "a") },
		func() error { return p.Refund(p.ctx, "sku", "a") },
		func() error { return p.try("b", "b", 1) },
		func() error { return p.Cancel(p.ctx, "sku", "b") },
		func() error { return p.tryCart(cart("c", "sku", "{other}")) },
		func() error { return p.Confirm(p.ctx, "{other}", "c") },
		func() error { return p.Remove(p.ctx, "{other}") },
		func() (err error) {
			if p.config.Store != nil {
				_, err = p.Reconcile(p.ctx, "sku")
			}
			return err
		},
	} {
		before()
		if err := call(); err != nil {
			p.t.Fatalf("call %d: %v", i, err)
		}
	}
	list := expect.Must(p.List(p.ctx))
	expect.Equal(p.t, "items", len(list), 1)
	expect.Equal(p.t, "levels", list[0].Levels, stock.Levels{Free: 4, Sold: 1})
}

func nothing() {}

func TestScriptFlushBetweenCalls(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		lifeCycle(p, func() { server.Do("SCRIPT", "FLUSH") })
	})
}

func TestLostReplyAppliesNothingTwice(t *testing.T) {
	t.Parallel()
	for _, word := range []string{"create", "amend", "reserve", "confirm", "cancel", "refund", "sold", "take", "scan", "open", "remove"} {
		t.Run(word, func(t *testing.T) {
			bothWays(t, func(t *testing.T, config stock.Config) {
				direct, server := fresh(t, long, stock.Config{})
				direct.create("warm", 0, 0) // so that the scripts are loaded
				expect.Nil(t, direct.Remove(direct.ctx, "warm"))
				proxy := redistest.NewProxy(t, server.Addr)
				fault := proxy.Once(redistest.DropReply, "\r\n"+word+"\r\n")
				lifeCycle(newPeer(t, proxy.Addr, long, config), nothing)
				if config.Store != nil {
					expect.Event(t, fault.Struck)
				}
			})
		})
	}
}

func TestErrorSaysWhetherTheCallMayHaveTakenEffect(t *testing.T) {
	t.Parallel()
	direct, server := fresh(t, long, stock.Config{})
	direct.create("sku", 5, 0)
	direct.reserve("warm")
	proxy := redistest.NewProxy(t, server.Addr)
	p := newPeer(t, proxy.Addr, long, stock.Config{})
	proxy.Once(redistest.DropReply, "\r\nreserve\r\n")
	proxy.Once(redistest.DropReply, "\r\nreserve\r\n")
	err := p.try("o", "o", 1)
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Is(t, err, stock.ErrUnknownOutcome)
	p.reserve("o")
	p.wantLevels("sku", 3, 2, 0)

	cancelled, cancel := context.WithCancel(p.ctx)
	cancel()
	server.Kill()
	for _, err := range []error{p.Cancel(cancelled, "sku", "o"), newPeer(t, server.Addr, long, stock.Config{}).try("p", "p", 1)} {
		expect.Equal(t, "a failure that is not in doubt", err != nil && !errors.Is(err, stock.ErrUnknownOutcome), true)
	}
}

func TestCallsEndWithTheirContextOrTheClient(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		direct, server := fresh(t, long, config)
		direct.create("sku", 5, 0)
		proxy := redistest.NewProxy(t, server.Addr)
		p := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), long, config)
		p.reserve("o")
		proxy.BlackHole()
		calls := []func(ctx context.Context) error{
			func(ctx context.Context) error { return p.Confirm(ctx, "sku", "o") },
			func(ctx context.Context) error { return p.Create(ctx, stock.Item{ID: "new"}) },
			func(ctx context.Context) error { return p.Restock(ctx, "sku", "r", 1) },
			func(ctx context.Context) error { return p.Remove(ctx, "sku") },
			func(ctx context.Context) error { _, err := p.List(ctx); return err },
		}
		for _, call := range calls { // with no read time-out, nothing else would end them
			ctx := expect.Within(t, 200*time.Millisecond)
			expect.Is(t, expect.Event(t, background(func() error { return call(ctx) })), context.DeadlineExceeded)
		}
		proxy.Cut()
		expect.Nil(t, p.client.Close())
		for _, call := range calls {
			expect.Is(t, call(p.ctx), redlatch.ErrClosed)
		}
		_, err := stock.New(p.client, config)
		expect.Is(t, err, redlatch.ErrClosed)
	})
}

func TestFullServerSettlesOrdersAndTakesNoNewOnes(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		p, server := fresh(t, long, config)
		p.create("sku", 500, 0)
		orders := expect.Numbered("o", 100)
		together(t, orders, func(order string) error { return p.try(order, order, 1) })
		server.Do("CONFIG", "SET", "maxmemory", "1")
		together(t, orders, func(order string) error {
			if err := p.try("new"+order, "b", 1); !errors.Is(err, redlatch.ErrUnavailable) || errors.Is(err, stock.ErrUnknownOutcome) {
				t.Errorf("a new order gave %v", err)
			}
			return p.Confirm(p.ctx, "sku", order)
		})
		p.wantLevels("sku", 400, 0, 100)
		expect.Nil(t, p.Remove(p.ctx, "sku"))
	})
}

func TestRestrictedUsers(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		server := redistest.Start(t, "user app on >secret "+redistest.SmallestACL)
		rdb := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"})
		lifeCycle(peerOn(t, rdb, long, config).declare(), nothing)
		server.WantGoodTenant()
	})
}

func TestWithoutInfoALossIsNoticedByThoseWhoSawTheWrites(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user app on >secret "+redistest.SmallestACL+" -info")
	p := peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"}), brisk, stock.Config{})
	lifeCycle(p, nothing)
	expect.Equal(t, "warnings", p.log.Count("INFO is denied"), 1)
	server.Do("SAVE")
	p.sell("lost")
	server.Restart()
	p.reconnect()
	expect.Is(t, p.try("o", "b", 1), stock.ErrStopped)
}

func TestEmbeddedServer(t *testing.T) {
	bothWays(t, func(t *testing.T, config stock.Config) {
		server := expect.Must(embedded.Start())
		t.Cleanup(server.Close)
		p := peerOn(t, redis.NewClient(expect.Must(redis.ParseURL(server.URL()))), long, config)
		lifeCycle(p, nothing)

		// The largest batches, of holds, of lapses and of a rebuild.
		expect.Nil(t, p.Restock(p.ctx, "sku", "many", 1e14))
		brief := p.holdingFor(moment)
		together(t, expect.Numbered("brief", 700), func(order string) error { return brief.try(order, order, 1) })
		p.sell(expect.Numbered("o", 700)...)
		if config.Store != nil {
			expect.Nil(t, p.client.Redis().Del(p.ctx, skuKey).Err())
		}
		p.wantLevels("sku", 1e14-696, 0, 701)
	})
}

func TestPlainClientOfAServerThatEnforcesSlots(t *testing.T) {
	t.Parallel()
	lifeCycle(newPeer(t, redistest.StartCluster(t, 1)[0].Addr, long, stock.Config{}).declare(), nothing)
}

func TestSlotMoveStopsNoSale(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster[0].Addr, cluster[1].Addr}})
	p := peerOn(t, rdb, redistest.LossLease, stock.Config{}).declare()
	lifeCycle(p, nothing)
	p.create("idle", 1, 0)
	from, to := cluster[0], cluster[1]
	if cluster.Owner(skuKey) == to {
		from, to = to, from
	}

	// The items were made before their new server was a lease old, so only tending can vouch for them.
	to.AwaitAge()
	aged := time.Now().Add(time.Second).UnixMicro()
	for _, key := range []string{skuKey, keys.Item("idle")} {
		redistest.Eventually(t, "the item's clock has moved on", func() bool {
			header := from.Do("HGET", key, "epoch")
			return expect.Must(strconv.ParseInt(header[len(header)-16:], 10, 64)) > aged
		})
	}
	var carted <-chan error
	cluster.Move(skuKey, to, func() {
		carted = background(func() error { return p.tryCart(cart("cart", "sku", "idle")) })
		p.sell("d", "e")
	})
	expect.Nil(t, expect.Event(t, carted))
	p.wantLevels("sku", 1, 1, 3)
	p.wantLevels("idle", 0, 1, 0)
}

func TestFirstReplicaStopsNoSaleAndSellsNothing(t *testing.T) {
	t.Parallel()
	p, server := fresh(t, long, stock.Config{})
	p.create("sku", 2, 0)
	replica := redistest.StartReplica(t, server.Addr)
	p.sell("a")
	expect.Is(t, newPeer(t, replica.Addr, long, stock.Config{}).try("b", "b", 1), redlatch.ErrUnavailable)
}

func TestLateRequestsUndoNothing(t *testing.T) {
	t.Parallel()
	direct, server := fresh(t, time.Second, stock.Config{})
	direct.create("sku", 1, 0)
	proxy := redistest.NewProxy(t, server.Addr)
	p := peerOn(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}), time.Second, stock.Config{})
	// overtaken holds up the request of a call that has this word, until another client has done something.
	overtaken := func(word string, call, meanwhile func() error) error {
		fault := proxy.Once(redistest.HoldRequest, "\r\n"+word+"\r\n")
		result := background(call)
		expect.Event(t, fault.Struck)
		expect.Nil(t, meanwhile())
		fault.Release()
		return expect.Event(t, result)
	}
	direct.wantLevels("sku", 1, 0, 0) // loads the script

	early, late := time.Now().Add(time.Hour), time.UnixMicro(time.Now().Add(2*time.Hour).UnixMicro())
	proxy.Once(redistest.DropReply, "\r\namend\r\n") // so that it is the repeat that is late
	expect.Nil(t, overtaken("amend", func() error { return p.Reschedule(p.ctx, "sku", time.Time{}, early) }, func() error {
		return direct.Reschedule(p.ctx, "sku", time.Time{}, late)
	}))
	expect.Equal(t, "the closing time", expect.Must(direct.Status(p.ctx, "sku")).Closes, late)

	item := stock.Item{ID: "new", Quantity: 1}
	expect.Is(t, overtaken("create", func() error { return p.Create(p.ctx, item) }, func() error {
		defer server.Do("DEL", keys.Item("new"))
		return direct.Create(p.ctx, item)
	}), stock.ErrStopped)
}
