package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
)

func TestEveryRequestIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	in, ann, bob := start(t, newSale(t).flags("-quantity", "3")...), newBuyer(), newBuyer()
	first := ann.buy(in, "a", 2).want(t, "ok")
	ann.buy(in, "a", 1).want(t, "conflict")
	ann.buy(in, "b", 1).want(t, "buyer_limit")
	bob.buy(in, "a", 1).want(t, "ok")
	bob.buy(in, "b", 1).want(t, "sold_out")
	for range 2 {
		expect.Equal(t, "the repeat", ann.buy(in, "a", 2).body, first.body)
		ann.pay(in, "a").want(t, "ok")
		ann.cancel(in, "a").want(t, "paid")
		bob.cancel(in, "a").want(t, "ok")
		bob.pay(in, "a").want(t, "cancelled")
	}
	bob.cancel(in, "overtaken").want(t, "ok")
	bob.buy(in, "overtaken", 1).want(t, "cancelled")
	ann.look(in, "b").want(t, "no_order") // a refusal leaves nothing
	expect.Equal(t, "the state", parse[order](t, ann.look(in, "a")).State, stock.Sold)
	in.watch(t)(showing(1, 0, 2))
}

func TestOnlyItsBuyerReachesAnOrder(t *testing.T) {
	t.Parallel()
	in, ann, bob := start(t, newSale(t).flags()...), newBuyer(), newBuyer()
	ann.buy(in, "a", 1).want(t, "ok")
	bob.look(in, "a").want(t, "no_order")
	bob.pay(in, "a").want(t, "no_order")
	bob.cancel(in, "a").want(t, "ok") // his own, of the same name
	buyer("short").cancel(in, "a").want(t, "no_buyer")
	in.do("POST", ordersPath+"a/pay", "").want(t, "no_buyer")
	expect.Equal(t, "the state", parse[order](t, ann.look(in, "a")).State, stock.Reserved)

	// What the feed tells everybody is no key to the order.
	shown := in.watch(t)(func(s snapshot) bool { return len(s.Feed) > 0 }).Feed[0].Buyer
	buyer(shown).pay(in, "a").want(t, "no_order")
}

func TestUnpaidHoldLapses(t *testing.T) {
	t.Parallel()
	in, ann := start(t, newSale(t).flags("-hold", "20ms", "-quantity", "1")...), newBuyer()
	ann.buy(in, "a", 1).want(t, "ok")
	in.watch(t)(func(s snapshot) bool { return len(s.Feed) > 0 && s.Feed[0].State == stock.Lapsed })
	ann.pay(in, "a").want(t, "expired")
	ann.buy(in, "b", 1).want(t, "ok")
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	in, ann := start(t, newSale(t).flags()...), newBuyer()
	for _, c := range []struct{ method, path, body, outcome string }{
		{"PUT", ordersPath + "a", ``, "invalid"},
		{"PUT", ordersPath + "a", `{"quantity": 0}`, "invalid"},
		{"PUT", ordersPath + "a", `{"quantity": -1}`, "invalid"},
		{"PUT", ordersPath + "a", `{"quantity": 1.5}`, "invalid"},
		{"PUT", ordersPath + "a", `{"quantity": 1} {}`, "invalid"},
		{"PUT", "/api/demo/courier", `{"fail": true}`, "invalid"},
		{"PUT", ordersPath + "a", `{"quantity": 1}` + strings.Repeat(" ", maxBody), "too_large"},
		{"PUT", ordersPath + strings.Repeat("a", maxOrderID+1), `{"quantity": 1}`, "invalid"},
		{"PUT", "/api/products/kettle/orders/a", `{"quantity": 1}`, "no_product"},
		{"GET", "/api/products/" + strings.Repeat("a", 5000), ``, "no_product"},
		{"GET", "/api/delivery", ``, "invalid"},
		{"GET", "/api/delivery?town=" + strings.Repeat("a", maxTown+1), ``, "invalid"},
		{"POST", "/api/demo/crowd", `{"buyers": 0}`, "invalid"},
		{"POST", "/api/demo/crowd", `{"buyers": 1001}`, "invalid"},
	} {
		expect.Equal(t, c.path+" with "+c.body, in.do(c.method, c.path, c.body, ann.header()...).outcome, c.outcome)
	}
	in.do("GET", ordersPath+"a", "", "Authorization", "bearer "+string(ann)).want(t, "no_order") // the scheme has no case
}

func TestUnknownOutcomeIsNeverARefusal(t *testing.T) {
	t.Parallel()
	expect.Equal(t, "the answer", problemOf(errors.Join(stock.ErrNoItem, stock.ErrUnknownOutcome)), errTryAgain)
}

func TestTwoInstancesServeOneSale(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		flags := sale{redistest.Start(t), d}.flags("-quantity", "2")
		first, second := launch(t, flags...), launch(t, flags...)
		a, b, ann := first(), second(), newBuyer()
		viewers := []func(func(snapshot) bool) snapshot{a.watch(t), b.watch(t)}

		expect.Equal(t, "the repeat", ann.buy(a, "a", 2).want(t, "ok").body, ann.buy(b, "a", 2).body)
		newBuyer().buy(b, "a", 1).want(t, "sold_out")
		for _, await := range viewers {
			await(showing(0, 2, 0))
		}
		ann.pay(b, "a").want(t, "ok")
		for _, await := range viewers {
			feed := await(func(s snapshot) bool { return showing(0, 0, 2)(s) && len(s.Feed) == 2 }).Feed
			expect.Equal(t, "the feed", [2]stock.State{feed[0].State, feed[1].State}, [2]stock.State{stock.Sold, stock.Reserved})
		}

		for range 2 {
			a.do("PUT", "/api/demo/restocks/one", "").want(t, "ok")
			expect.Equal(t, "the cached quantity", parse[product](t, b.do("GET", productPath, "")).Quantity, 4)
		}
		expect.Nil(t, a.stop())
		start(t, flags...).watch(t)(showing(2, 0, 2))
	})
}
