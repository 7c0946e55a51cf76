package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

const (
	shoppers, perBuyer = 16, 2
	// Each blow falls in the middle of a stage of so many units, and the next stage waits for it. So the sale cannot end early.
	stageUnits = 80
)

// payment is an order whose payment has had its final answer.
type payment struct {
	buyer    buyer
	id       string
	quantity int64
	sold     bool
}

// ordeal is a sale on two shop processes, under a crowd that keeps its own books.
type ordeal struct {
	sale
	t        *testing.T
	ctx      context.Context
	quantity int64
	shops    [2]atomic.Pointer[instance]

	paid, stageEnd, retries, overLimit atomic.Int64

	mu       sync.Mutex
	payments []payment
}

func TestSaleIsExactThroughCrashesOnSQLite(t *testing.T) {
	t.Parallel()
	endure(t, newSale(t), (*ordeal).killShop, (*ordeal).killRedis)
}

func endure(t *testing.T, s sale, blows ...func(*ordeal)) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*redistest.Patience)
	o := &ordeal{sale: s, t: t, ctx: ctx, quantity: int64(len(blows)+1) * stageUnits}
	o.spawn(0)
	o.spawn(1)
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer cancel()
	for seed := range uint64(shoppers) {
		crowd.Go(func() { o.shop(rand.New(rand.NewPCG(seed, 0))) })
	}
	for _, blow := range blows {
		middle := o.stageEnd.Add(stageUnits) - stageUnits/2
		for o.paid.Load() < middle && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		blow(o)
	}
	o.stageEnd.Add(stageUnits)
	crowd.Wait()
	o.check()
}

func (o *ordeal) spawn(i int) {
	o.shops[i].Store(spawn(o.t, os.Kill, o.flags("-quantity", fmt.Sprint(o.quantity), "-per-buyer", fmt.Sprint(perBuyer))...))
}

func (o *ordeal) killShop() {
	expect.Nil(o.t, o.shops[0].Load().stop())
	o.spawn(0)
}

func (o *ordeal) killRedis() {
	b := o.hold()
	o.redis.Restart()
	expect.Equal(o.t, "paying for a hold that Redis has lost", o.pay(b, "held", 1), "no_order")
}

// hold reserves the order "held" for a new buyer.
func (o *ordeal) hold() buyer {
	b := newBuyer()
	expect.Equal(o.t, "a hold", o.insist(func(in *instance) reply { return b.buy(in, "held", 1) }), "ok")
	return b
}

// insist repeats a request, on either instance, until the answer is final.
func (o *ordeal) insist(request func(*instance) reply) (outcome string) {
	for ; o.ctx.Err() == nil; sleep(o.ctx, 10*time.Millisecond) {
		if outcome = request(o.shops[rand.IntN(2)].Load()).outcome; outcome != "" && outcome != "try_again" {
			return outcome
		}
		o.retries.Add(1)
	}
	return "timed out"
}

// shop plays one buyer after another, until the payments that were acknowledged add up to the quantity.
func (o *ordeal) shop(random *rand.Rand) {
	for o.paid.Load() < o.quantity && o.ctx.Err() == nil {
		if o.paid.Load() >= o.stageEnd.Load() {
			time.Sleep(time.Millisecond)
			continue
		}
		b := newBuyer()
		for i := range perBuyer { // often one order too many
			id, quantity := strconv.Itoa(i), 1+random.Int64N(perBuyer)
			switch outcome := o.insist(func(in *instance) reply { return b.buy(in, id, quantity) }); outcome {
			case "ok":
				if random.IntN(8) == 0 {
					o.insist(func(in *instance) reply { return b.cancel(in, id) })
				}
				o.pay(b, id, quantity)
			case "buyer_limit":
				o.overLimit.Add(1)
			case "sold_out", "timed out":
			default:
				o.t.Errorf("a buy got %q", outcome)
			}
		}
	}
}

func (o *ordeal) pay(b buyer, id string, quantity int64) string {
	outcome := o.insist(func(in *instance) reply { return b.pay(in, id) })
	if outcome == "ok" {
		o.paid.Add(quantity)
	} else if !slices.Contains([]string{"no_order", "expired", "cancelled"}, outcome) {
		o.t.Errorf("a payment got %q", outcome)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payments = append(o.payments, payment{b, id, quantity, outcome == "ok"})
	return outcome
}

func (o *ordeal) check() {
	t, ctx := o.t, expect.Patient(o.t)
	expect.Equal(t, "units paid for", o.paid.Load(), o.quantity)
	expect.Equal(t, "requests met the crashes", o.retries.Load() > 0, true)
	expect.Equal(t, "buyers met their limit", o.overLimit.Load() > 0, true)
	newBuyer().buy(o.shops[0].Load(), "late", 1).want(t, "sold_out")

	acknowledged := map[string]int64{}
	for _, p := range o.payments {
		expect.Equal(t, "a repeated payment succeeds", o.insist(func(in *instance) reply { return p.buyer.pay(in, p.id) }) == "ok", p.sold)
		if p.sold {
			id := expect.Must(buyerOf(&http.Request{Header: http.Header{"Authorization": p.buyer.header()[1:]}}))
			acknowledged[id+":"+p.id] = p.quantity
		}
	}

	rows := expect.Must(o.database.Open(t).QueryContext(ctx, "SELECT order_id, buyer, quantity FROM shop_stock_sales"))
	defer rows.Close()
	recorded, bought := map[string]int64{}, map[string]int64{}
	for rows.Next() {
		var order, buyer string
		var quantity int64
		expect.Nil(t, rows.Scan(&order, &buyer, &quantity))
		recorded[order] += quantity
		bought[buyer] += quantity
	}
	expect.Nil(t, rows.Err())
	if !maps.Equal(recorded, acknowledged) {
		t.Fatalf("the sales in SQL are not the payments that were acknowledged:\n%v\n%v", recorded, acknowledged)
	}
	expect.Equal(t, "the most units of one buyer", slices.Max(slices.Collect(maps.Values(bought))), perBuyer)

	store := expect.Must(sqlstore.Open(ctx, o.database.URL, sqlstore.Config{Table: "shop_stock"}))
	defer store.Close()
	client := expect.Must(redlatch.Open(ctx, o.redis.URL(), redlatch.Config{Prefix: "shop", MaxLease: time.Second}))
	defer client.Close()
	report := expect.Must(expect.Must(stock.New(client, stock.Config{Store: store})).Audit(ctx, onSale))
	if soldOut := (stock.Levels{Sold: o.quantity}); report.Count != 0 || report.Redis != soldOut || report.Store != soldOut {
		t.Fatalf("the audit: %+v", report)
	}
	t.Logf("%d sales, %d payments refused, %d requests repeated", len(recorded), len(o.payments)-len(recorded), o.retries.Load())
}
