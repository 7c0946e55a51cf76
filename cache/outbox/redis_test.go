package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

const raisePrice = "UPDATE prices SET price = price + 1"

// service is an instance with a real cache, in which every key stands for the one price in the database.
type service struct {
	*instance
	prices *cache.Cache[int]
}

// openPrices returns a cache in which nothing but an invalidation ends a value during a test.
func openPrices(ctx context.Context, redisURL string) (*redlatch.Client, *cache.Cache[int]) {
	client := expect.Must(redlatch.Open(ctx, redisURL, redlatch.Config{}))
	return client, expect.Must(cache.New(client, "price", cache.Config[int]{
		TTL: time.Hour, RedisTimeout: 5 * time.Second, Tags: func(string, int) []string { return []string{"all"} },
	}))
}

func newService(t *testing.T, d sqltest.Database, redisURL string) *service {
	t.Helper()
	client, prices := openPrices(expect.Patient(t), redisURL)
	t.Cleanup(func() { _ = client.Close() })
	expect.Nil(t, client.DeclareFresh(expect.Patient(t)))
	return &service{instance: newInstance(t, d, prices), prices: prices}
}

// newReader starts Redis and a service that has cached the price, which is 1.
func newReader(t *testing.T, d sqltest.Database) (*service, *redistest.Server) {
	t.Helper()
	server := redistest.Start(t)
	s := newService(t, d, server.URL())
	s.exec("CREATE TABLE prices (price INTEGER)")
	s.exec("INSERT INTO prices VALUES (1)")
	s.warm()
	return s, server
}

func (s *service) price() int {
	s.t.Helper()
	price, err := s.prices.Get(expect.Patient(s.t), "tea", func(ctx context.Context, _ string) (price int, err error) {
		err = s.db.QueryRowContext(ctx, "SELECT price FROM prices").Scan(&price)
		return price, err
	})
	expect.Nil(s.t, err)
	return price
}

func (s *service) warm() {
	s.t.Helper()
	redistest.Eventually(s.t, "the price is cached", func() bool {
		s.price()
		_, err := s.prices.Peek(expect.Patient(s.t), "tea")
		return err == nil
	})
}

func TestWriteIsReadEverywhereOnceDoReturns(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		reader, server := newReader(t, d)
		writer, ctx := newService(t, d, server.URL()), expect.Patient(t)
		for i, record := range []func(*outbox.Recorder) error{
			func(stale *outbox.Recorder) error { return stale.Invalidate(ctx, writer.prices, "tea") },
			func(stale *outbox.Recorder) error { return stale.InvalidateTags(ctx, writer.prices, "all") },
			func(stale *outbox.Recorder) error { return stale.Clear(ctx, writer.prices) },
		} {
			reader.warm()
			writer.warm()
			expect.Nil(t, writer.Do(ctx, nil, func(tx *sql.Tx, stale *outbox.Recorder) error {
				_, err := tx.ExecContext(ctx, raisePrice)
				return errors.Join(err, record(stale))
			}))
			expect.Equal(t, "the reader's price", reader.price(), i+2)
			expect.Equal(t, "the writer's price", writer.price(), i+2)
		}
		expect.Equal(t, "rows", writer.rows(), 0)
	})
}

func TestWriterCutOffFromRedis(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		reader, server := newReader(t, d)
		proxy := redistest.NewProxy(t, server.Addr)
		writer, ctx := newService(t, d, proxy.URL()), expect.Patient(t)
		proxy.Cut()
		err := writer.Do(ctx, nil, func(tx *sql.Tx, stale *outbox.Recorder) error {
			_, err := tx.ExecContext(ctx, raisePrice)
			return errors.Join(err, stale.Invalidate(ctx, writer.prices, "tea"))
		})
		expect.Is(t, err, outbox.ErrUndelivered)
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Equal(t, "the price before any relay", reader.price(), 1)

		reader.relay()
		reader.awaitRows(0)
		expect.Equal(t, "the price", reader.price(), 2)
		proxy.Heal() // so that the writer's client can say goodbye
	})
}
