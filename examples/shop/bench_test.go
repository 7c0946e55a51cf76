package main

import (
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

const benchConnections = 128

// BenchmarkHTTP drives a shop process on a real Redis. Every request passes the limiter, and every event goes to the feed.
func BenchmarkHTTP(b *testing.B) {
	b.Run("product", func(b *testing.B) {
		in := benchShop(b, sqltest.SQLite, "1")
		drive(b, "ok", func(string) reply { return in.do("GET", productPath, "") })
	})
	b.Run("buy", func(b *testing.B) {
		in := benchShop(b, sqltest.SQLite, "1000000000")
		drive(b, "ok", func(secret string) reply { return buyer(secret).buy(in, "a", 1) })
	})
	for _, kind := range sqltest.Kinds() {
		b.Run("buy and pay/"+string(kind), func(b *testing.B) {
			in := benchShop(b, kind, "1000000000")
			drive(b, "ok",
				func(secret string) reply { return buyer(secret).buy(in, "a", 1) },
				func(secret string) reply { return buyer(secret).pay(in, "a") })
		})
	}
	b.Run("sold out", func(b *testing.B) {
		in := benchShop(b, sqltest.SQLite, "1")
		newBuyer().buy(in, "a", 1)
		drive(b, "sold_out", func(secret string) reply { return buyer(secret).buy(in, "a", 1) })
	})
}

func benchShop(b *testing.B, kind sqltest.Kind, quantity string) *instance {
	s := sale{redistest.Start(b), sqltest.Durable(b, kind)}
	return spawn(b, os.Kill, s.flags("-quantity", quantity, "-hold", "1h", "-max-lease", "10s")...)
}

// drive has b.N buyers make the requests, and fails unless each has the outcome.
func drive(b *testing.B, outcome string, requests ...func(secret string) reply) {
	var next atomic.Int64
	var group sync.WaitGroup
	b.ResetTimer()
	for range benchConnections {
		group.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				for _, request := range requests {
					if r := request("the-secret-of-buyer-" + strconv.FormatInt(n, 10)); r.outcome != outcome {
						b.Errorf("the answer is %q, want %q", r.outcome, outcome)
						return
					}
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N*len(requests))/b.Elapsed().Seconds(), "requests/s")
}
