package stock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

// BenchmarkStoredSales times Reserve and Confirm with a store whose commits reach the disk, and then the rebuild of those sales.
func BenchmarkStoredSales(b *testing.B) {
	ctx, server, runs := context.Background(), redistest.Start(b), 0
	client := expect.Must(redlatch.Open(ctx, server.URL(), redlatch.Config{Prefix: "test", Logger: slog.New(slog.DiscardHandler)}))
	defer client.Close()
	for _, kind := range sqltest.Kinds() {
		store := expect.Must(sqlstore.Open(ctx, sqltest.Durable(b, kind).URL, sqlstore.Config{}))
		b.Cleanup(func() { _ = store.Close() })
		shelf := expect.Must(stock.New(client, stock.Config{Store: store}))

		for _, goroutines := range []int{1, 16, 256, 2048} {
			b.Run(fmt.Sprintf("%s/%d", kind, goroutines), func(b *testing.B) {
				runs++
				item := "item" + strconv.Itoa(runs)
				check(b, shelf.Create(ctx, stock.Item{ID: item, Quantity: int64(b.N), PerBuyer: 1}))
				b.ResetTimer()
				var next atomic.Int64
				var buyers sync.WaitGroup
				for range goroutines {
					buyers.Go(func() {
						for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
							order := strconv.FormatUint(uint64(n)*0x9e3779b97f4a7c15, 16) // scattered, as random ids are
							_, err := shelf.Reserve(ctx, stock.Request{Item: item, Order: order, Buyer: order, Quantity: 1})
							check(b, errors.Join(err, shelf.Confirm(ctx, item, order)))
						}
					})
				}
				buyers.Wait()
				selling := b.Elapsed()

				server.Do("FLUSHALL")
				if levels, err := shelf.Levels(ctx, item); levels != (stock.Levels{Sold: int64(b.N)}) {
					b.Fatalf("rebuilt as %+v, %v", levels, err)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.N)/selling.Seconds(), "sales/s")
				b.ReportMetric(float64(b.N)/(b.Elapsed()-selling).Seconds(), "rebuilt/s")
			})
		}
	}
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Error(err)
	}
}
