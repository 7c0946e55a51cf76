package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/lock"
	"github.com/redlatch/redlatch/stock"
)

const (
	demoSellers, sellerSize = 4, 25 // processes, and goroutines in each
	demoLock, demoItem      = "sale", "ticket"
	watchTries              = 5
)

// The ways to sell, which are also the names of the table's rows.
const (
	wayUnprotected = "unprotected"
	wayWatch       = "WATCH"
	wayLock        = "lock"
	wayScript      = "script"
	wayStock       = "stock"
)

var ways = []string{wayUnprotected, wayWatch, wayLock, wayScript, wayStock}

func (f *serverFlags) stockKey() string { return f.prefix + ":stock" }

// till takes units in each of the ways. Every way but stock's is as cheap as it can be: it keeps a count, and no orders.
type till struct {
	rdb   redis.UniversalClient
	key   string
	locks *lock.Locker
	shelf *stock.Shelf
}

// recipe takes one unit for an order, or fails with stock.ErrSoldOut. If it gives up, the error is redis.TxFailedErr.
type recipe func(ctx context.Context, order string) (sale, error)

func (f *serverFlags) sellerPart(client *redlatch.Client) (_ part, err error) {
	t := &till{rdb: client.Redis(), key: f.stockKey()}
	if t.locks, err = lock.New(client, lock.Config{Label: roleSeller}); err != nil {
		return nil, err
	}
	t.shelf, err = stock.New(client, stock.Config{})
	recipes := map[string]recipe{wayUnprotected: t.unprotected, wayWatch: t.watched, wayLock: t.locked, wayScript: t.scripted, wayStock: t.reserved}
	return func(ctx context.Context, c cue) (any, error) { return serveBuyers(ctx, recipes[c.Way], int(c.Size)) }, err
}

// checkThenAct is wrong unless something keeps others out.
func (t *till) checkThenAct(ctx context.Context, rdb redis.Cmdable, write func(left int) error) (sale, error) {
	units, err := rdb.Get(ctx, t.key).Int()
	switch {
	case err != nil:
		return sale{}, err
	case units <= 0:
		return sale{}, stock.ErrSoldOut
	}
	return sale{Stock: units}, write(units - 1)
}

func (t *till) unprotected(ctx context.Context, _ string) (sale, error) {
	return t.checkThenAct(ctx, t.rdb, func(left int) error { return t.rdb.Set(ctx, t.key, left, 0).Err() })
}

func (t *till) watched(ctx context.Context, _ string) (s sale, err error) {
	for range watchTries {
		err = t.rdb.Watch(ctx, func(tx *redis.Tx) (err error) {
			s, err = t.checkThenAct(ctx, tx, func(left int) error {
				_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, t.key, left, 0).Err() })
				return err
			})
			return err
		}, t.key)
		if !errors.Is(err, redis.TxFailedErr) {
			break
		}
	}
	return s, err
}

func (t *till) locked(ctx context.Context, order string) (sale, error) {
	hold, err := t.locks.Lock(ctx, demoLock)
	if err != nil {
		return sale{}, err
	}
	s, err := t.unprotected(hold.Context(), order)
	s.Token = hold.Token()
	return s, cmp.Or(hold.Unlock(ctx), err)
}

var takeUnit = redis.NewScript(`if redis.call('GET', KEYS[1]) + 0 <= 0 then return 0 end redis.call('DECR', KEYS[1]) return 1`)

func (t *till) scripted(ctx context.Context, _ string) (sale, error) {
	taken, err := takeUnit.Run(ctx, t.rdb, []string{t.key}).Bool()
	if err == nil && !taken {
		err = stock.ErrSoldOut
	}
	return sale{}, err
}

func (t *till) reserved(ctx context.Context, order string) (sale, error) {
	_, err := t.shelf.Reserve(ctx, stock.Request{Item: demoItem, Order: order, Quantity: 1})
	return sale{Order: order}, err
}

// takings is what became of some orders. Those that are neither sold nor given up were told that the stock is gone.
type takings struct {
	Sales  []sale
	GaveUp int
	Done   time.Time // when the last was answered
}

func sumTakings(parts []takings) (total takings) {
	for _, part := range parts {
		total.Sales, total.GaveUp = append(total.Sales, part.Sales...), total.GaveUp+part.GaveUp
	}
	total.Done = slices.MaxFunc(parts, func(a, b takings) int { return a.Done.Compare(b.Done) }).Done
	return total
}

// serveBuyers has each goroutine place an order in each round.
func serveBuyers(ctx context.Context, take recipe, rounds int) (takings, error) {
	parts, errs := make([]takings, sellerSize), make([]error, sellerSize)
	var wg sync.WaitGroup
	for i := range parts {
		wg.Go(func() {
			mine, orders := &parts[i], rand.Text()
			for round := range rounds {
				switch s, err := take(ctx, orders+strconv.Itoa(round)); {
				case err == nil:
					mine.Sales = append(mine.Sales, s)
				case errors.Is(err, redis.TxFailedErr):
					mine.GaveUp++
				case !errors.Is(err, stock.ErrSoldOut):
					errs[i] = err
					return
				}
			}
			mine.Done = time.Now()
		})
	}
	wg.Wait()
	return sumTakings(parts), cmp.Or(errs...)
}
