package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/queue"
	"github.com/redlatch/redlatch/ratelimit"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

// shop is one instance. The sale is all in Redis and the database, so any instance can answer any request.
type shop struct {
	config   config
	address  *net.TCPAddr
	stopping context.Context // ends the requests that a graceful stop would otherwise wait for

	shelf    *stock.Shelf
	events   *queue.Queue[stock.Event]
	limiter  *ratelimit.Limiter
	catalog  *catalog
	feed     feed
	delivery *delivery

	latest    atomic.Pointer[string] // the last poll, as JSON
	crowding  sync.Mutex             // held while a crowd runs
	crowdPass string                 // a secret by which the limiter knows this process's crowd
}

// openShop puts the product on sale. Any number of instances may do so at once, and a restart refills nothing.
func openShop(ctx context.Context, config config, client *redlatch.Client, store *sqlstore.Store) (s *shop, err error) {
	s = &shop{config: config, feed: feed{client.Redis(), config.prefix + ":feed:v1"}, delivery: newDelivery(), crowdPass: rand.Text()}
	// The feed takes an event twice without harm, so the queue need not remember ids for long.
	if s.events, err = queue.New[stock.Event](client, "events", queue.Config{Retention: time.Minute}); err != nil {
		return nil, err
	}
	if s.shelf, err = stock.New(client, stock.Config{HoldFor: config.hold, Store: store, Events: s.events}); err != nil {
		return nil, err
	}
	// While Redis is down, four instances together keep to the rate.
	if s.limiter, err = ratelimit.New(client, "http", ratelimit.Config{Rate: config.rate, LocalShare: 0.25}); err != nil {
		return nil, err
	}
	if s.catalog, err = newCatalog(client, store); err != nil {
		return nil, err
	}

	err = s.shelf.Create(ctx, stock.Item{ID: onSale, Quantity: config.quantity, PerBuyer: config.perBuyer})
	switch {
	case errors.Is(err, stock.ErrConflict):
		return nil, fmt.Errorf("give the -quantity and -per-buyer that this sale began with, or a new -prefix: %w", err)
	case errors.Is(err, stock.ErrStoreMismatch):
		return nil, fmt.Errorf("give the -database that this sale began with, or a new -prefix: %w", err)
	case err != nil:
		return nil, err
	}
	_ = s.catalog.tendFilter(ctx)               // serve tries again, and logs a failure
	return s, s.catalog.filter.Add(ctx, onSale) // after the row's commit, for a filter that was built before it
}

// every does work now and after each pause, until ctx ends. An error is only logged, since the next round tries again.
func every(ctx context.Context, pause time.Duration, work func(context.Context) error) error {
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, requestTimeout)
		if err := work(round); err != nil && ctx.Err() == nil {
			warn("background work failed", err)
		}
		cancel()
		sleep(ctx, pause)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

var warnings = rate.Sometimes{Interval: time.Second}

// warn logs at most once a second, because an outage fails every request.
func warn(what string, err error) {
	warnings.Do(func() { slog.Warn("shop: "+what, "error", err) })
}
