package sqlstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
)

// eachCrowd runs test with four processes on one database, as Open sets them up and as awkwardly as New may find them.
func eachCrowd(t *testing.T, test func(t *testing.T, crowd []process)) {
	t.Helper()
	each(t, func(t *testing.T, d sqltest.Database) {
		t.Run("Open", func(t *testing.T) { test(t, []process{owning(t, d), owning(t, d), owning(t, d), owning(t, d)}) })
		t.Run("New", func(t *testing.T) {
			d := awkward(t, sqltest.New(t, d.Kind))
			test(t, []process{borrowing(t, d), borrowing(t, d), borrowing(t, d), borrowing(t, d)})
		})
	})
}

// Every process offers the same carts in an order of its own, and there are more of them than units.
func TestProcessesSellExactlyTheStock(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []process) {
		const units, carts = 60, 200
		items := []stock.Item{{ID: "a", Quantity: units}, {ID: "b", Quantity: units, PerBuyer: 2}, {ID: "c", Quantity: units}}
		var added atomic.Int64
		var sold [carts]atomic.Bool
		together(t, len(crowd), func(n int) error {
			p, random := crowd[n], rand.New(rand.NewPCG(1, uint64(n)))
			created, err := p.Create(p.ctx, []stock.Item{items[n%3], items[(n+1)%3], items[(n+2)%3]}, "test", 1)
			if err != nil {
				return err
			}
			added.Add(int64(len(created)))
			for batch := range slices.Chunk(random.Perm(carts), 10) {
				groups := make([][]stock.Sale, len(batch))
				for i, cart := range batch {
					for _, line := range random.Perm(len(items)) {
						groups[i] = append(groups[i], sale(items[line].ID, fmt.Sprint(cart), fmt.Sprint(cart%40), 1))
					}
				}
				accepted, err := p.Record(p.ctx, groups)
				if err != nil {
					return err
				}
				for i, cart := range batch {
					sold[cart].CompareAndSwap(false, accepted[i])
				}
			}
			return nil
		})

		var accepted [carts]bool
		for cart := range carts {
			accepted[cart] = sold[cart].Load()
		}
		p := crowd[0]
		expect.Equal(t, "items added", added.Load(), 3)
		for _, item := range items {
			var recorded [carts]bool
			sales, bought := expect.Must(collect(p.Sales(p.ctx, item.ID))), map[string]int{}
			for _, s := range sales {
				recorded[expect.Must(strconv.Atoi(s.Order))] = true
				bought[s.Buyer]++
				expect.Equal(t, "within the buyer's limit", bought[s.Buyer] <= 2, true)
			}
			expect.Equal(t, "recorded as accepted", recorded, accepted)
			expect.Equal(t, "sales", len(sales), units)
			expect.Equal(t, "sold", p.item(item.ID).Sold, units)
		}
	})
}

func TestProcessesRestockOnce(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []process) {
		crowd[0].create(stock.Item{ID: "a"})
		together(t, len(crowd), func(n int) (err error) {
			for _, id := range append(expect.Numbered("shared", 5), expect.Numbered(fmt.Sprint("own", n), 5)...) {
				_, failure := crowd[n].Restock(crowd[n].ctx, "a", id, 1)
				err = errors.Join(err, failure)
			}
			return err
		})
		expect.Equal(t, "quantity", crowd[0].item("a").Quantity, 25)
	})
}

func TestNoSaleSlipsBehindAFence(t *testing.T) {
	eachCrowd(t, func(t *testing.T, crowd []process) {
		for _, id := range expect.Numbered("item", 5) {
			crowd[0].create(plenty(id)...)
			var fenced stock.StoredItem
			var seen []stock.Sale
			var accepted atomic.Int64
			together(t, len(crowd), func(n int) error {
				p := crowd[n]
				for batch := 0; ; batch++ {
					verdicts, err := p.Record(p.ctx, singles(id, expect.Numbered(fmt.Sprint(n, "-", batch, "-"), 5)))
					if err != nil || !verdicts[0] {
						return err
					}
					if accepted.Add(5); n == 0 {
						fenced, err = p.Fence(p.ctx, id)
						seen, _ = collect(p.Sales(p.ctx, id))
						return err
					}
					if batch == 20 { // SQLite lets no process queue, so the fence may be a long time coming
						return nil
					}
				}
			})
			expect.Equal(t, "sales seen after the fence", int64(len(seen)), accepted.Load())
			expect.Equal(t, "sold at the fence", fenced.Sold, accepted.Load())
		}
	})
}
