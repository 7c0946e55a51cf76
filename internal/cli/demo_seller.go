package cli

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/lock"
)

// paymentTime lies between reading the stock and writing it.
const paymentTime = 20 * time.Millisecond

func (f *serverFlags) stockKey() string  { return f.prefix + ":stock" }
func (f *serverFlags) insideKey() string { return f.prefix + ":inside" }

func (f *serverFlags) sellAll(ctx context.Context, rdb redis.UniversalClient, locks *lock.Locker, locked bool) (sales []sale, err error) {
	for {
		var s sale
		if locked {
			s, err = f.sellLocked(ctx, rdb, locks)
		} else {
			s, err = f.sellOne(ctx, rdb)
		}
		if err != nil || s.Stock <= 0 {
			return sales, err
		}
		sales = append(sales, s)
	}
}

func (f *serverFlags) sellLocked(ctx context.Context, rdb redis.UniversalClient, locks *lock.Locker) (sale, error) {
	hold, err := locks.Lock(ctx, demoLock)
	if err != nil {
		return sale{}, err
	}
	s, err := f.sellOne(hold.Context(), rdb)
	s.Token = hold.Token()
	if lost := hold.Unlock(ctx); lost != nil {
		return s, lost
	}
	return s, err
}

// sellOne is check-then-act, which is wrong unless something keeps others out. It sells nothing if the stock is gone.
func (f *serverFlags) sellOne(ctx context.Context, rdb redis.UniversalClient) (s sale, err error) {
	pipe := rdb.Pipeline()
	inside, stock := pipe.Incr(ctx, f.insideKey()), pipe.Get(ctx, f.stockKey())
	if _, err := pipe.Exec(ctx); err != nil {
		return s, err
	}
	if s.Stock, err = stock.Int(); err != nil {
		return s, err
	}
	if s.Crowded = inside.Val() > 1; s.Stock > 0 {
		time.Sleep(paymentTime)
		pipe.Set(ctx, f.stockKey(), s.Stock-1, 0)
	}
	pipe.Decr(ctx, f.insideKey())
	_, err = pipe.Exec(ctx)
	return s, err
}
