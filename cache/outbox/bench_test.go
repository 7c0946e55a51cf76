package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

// benchmark runs measure on every kind of database, with a real cache. The databases do not wait for the disk.
func benchmark(b *testing.B, measure func(b *testing.B, db *sql.DB, box *outbox.Outbox, c outbox.Cache)) {
	for _, kind := range sqltest.Kinds() {
		b.Run(string(kind), func(b *testing.B) {
			client, prices := openPrices(b.Context(), redistest.Start(b).URL())
			defer client.Close()
			check(b, errors.Join(client.DeclareFresh(b.Context()), prices.Invalidate(b.Context(), "warm-up")))
			db := sqltest.New(b, kind).Open(b)
			measure(b, db, expect.Must(outbox.Open(b.Context(), db, outbox.Config{}, prices)), prices)
		})
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkRecord is what recording one key adds to a transaction.
func BenchmarkRecord(b *testing.B) {
	benchmark(b, func(b *testing.B, db *sql.DB, box *outbox.Outbox, c outbox.Cache) {
		tx := expect.Must(db.Begin())
		for b.Loop() {
			check(b, box.In(tx).Invalidate(b.Context(), c, "tea"))
		}
		check(b, tx.Rollback())
	})
}

// BenchmarkDo is a whole transaction that records one key, with its delivery and deletion.
func BenchmarkDo(b *testing.B) {
	benchmark(b, func(b *testing.B, _ *sql.DB, box *outbox.Outbox, c outbox.Cache) {
		for b.Loop() {
			check(b, box.Do(b.Context(), nil, func(_ *sql.Tx, stale *outbox.Recorder) error { return stale.Invalidate(b.Context(), c, "tea") }))
		}
	})
}

// BenchmarkRelay is the time for each row of a backlog.
func BenchmarkRelay(b *testing.B) {
	benchmark(b, func(b *testing.B, db *sql.DB, box *outbox.Outbox, c outbox.Cache) {
		tx := expect.Must(db.Begin())
		for i := range b.N {
			check(b, box.In(tx).Invalidate(b.Context(), c, strconv.Itoa(i)))
		}
		check(b, tx.Commit())
		b.ResetTimer()

		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		done := make(chan error, 1)
		go func() { done <- box.Run(ctx) }()
		for left := true; left; time.Sleep(10 * time.Millisecond) {
			check(b, db.QueryRow("SELECT MAX(id) IS NOT NULL FROM redlatch_outbox").Scan(&left))
		}
		stop()
		check(b, <-done)
	})
}
