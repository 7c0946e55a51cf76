package sqlstore_test

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

// BenchmarkRecord commits batches of single sales with random order ids. The test servers do not sync their commits.
func BenchmarkRecord(b *testing.B) {
	for _, kind := range sqltest.Kinds() {
		for _, shape := range []struct {
			name         string
			items, batch int
			perBuyer     int64
		}{{"alone", 1, 1, 0}, {"hot", 1, 2000, 0}, {"limited", 1, 2000, 1}, {"spread", 1000, 2000, 0}} {
			b.Run(string(kind)+"/"+shape.name, func(b *testing.B) {
				store := expect.Must(sqlstore.Open(b.Context(), sqltest.New(b, kind).URL, sqlstore.Config{}))
				defer store.Close()
				items := plenty(expect.Numbered("item", shape.items)...)
				for i := range items {
					items[i].PerBuyer = shape.perBuyer
				}
				expect.Must(store.Create(b.Context(), items, "test", 1))
				groups := make([][]stock.Sale, shape.batch)
				for b.Loop() {
					for i := range groups {
						groups[i] = []stock.Sale{sale(items[i%len(items)].ID, rand.Text(), rand.Text(), 1)}
					}
					if slices.Contains(expect.Must(store.Record(b.Context(), groups)), false) {
						b.Fatal("a sale was refused")
					}
				}
				b.ReportMetric(float64(b.N*shape.batch)/b.Elapsed().Seconds(), "sales/s")
			})
		}
	}
}
