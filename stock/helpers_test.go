package stock_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

func TestMain(m *testing.M) { sqltest.Main(m) }

const (
	// long is a MaxLease with which nothing is tended during a test, and brisk one with which all is, soon.
	long, brisk = 10 * time.Minute, 300 * time.Millisecond
	// moment is a hold that has lapsed by the time that awaitLapse returns.
	moment = time.Millisecond
)

var (
	keys   = keyspace.Space("test").Stock()
	skuKey = keys.Item("sku")
)

// peer is one client with a shelf, as a separate process would have.
type peer struct {
	*stock.Shelf
	t      *testing.T
	ctx    context.Context
	client *redlatch.Client
	config stock.Config
	log    *expect.Log
}

func newPeer(t *testing.T, addr string, maxLease time.Duration, config stock.Config) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: addr}), maxLease, config)
}

func peerOn(t *testing.T, rdb redis.UniversalClient, maxLease time.Duration, config stock.Config) *peer {
	t.Helper()
	p := &peer{t: t, ctx: expect.Within(t, 2*redistest.Patience), log: &expect.Log{}}
	logger := slog.New(slog.NewTextHandler(p.log, nil))
	p.client = expect.Must(redlatch.New(rdb, redlatch.Config{Prefix: "test", MaxLease: maxLease, Logger: logger}))
	t.Cleanup(func() {
		_ = rdb.Close() // first, to end any request that the test left hanging
		_ = p.client.Close()
	})
	return p.with(config)
}

// fresh starts a server, and returns a peer that has declared its prefix fresh.
func fresh(t *testing.T, maxLease time.Duration, config stock.Config) (*peer, *redistest.Server) {
	t.Helper()
	server := redistest.Start(t)
	return newPeer(t, server.Addr, maxLease, config).declare(), server
}

func (p *peer) declare() *peer {
	p.t.Helper()
	expect.Nil(p.t, p.client.DeclareFresh(p.ctx))
	return p
}

// with returns the same client with another shelf.
func (p *peer) with(config stock.Config) *peer {
	other := *p
	other.Shelf, other.config = expect.Must(stock.New(p.client, config)), config
	return &other
}

func (p *peer) holdingFor(d time.Duration) *peer {
	config := p.config
	config.HoldFor = d
	return p.with(config)
}

func (p *peer) create(id string, quantity, perBuyer int64) {
	p.t.Helper()
	expect.Nil(p.t, p.Create(p.ctx, stock.Item{ID: id, Quantity: quantity, PerBuyer: perBuyer}))
}

// try asks for units of "sku".
func (p *peer) try(order, buyer string, quantity int64) error {
	_, err := p.Reserve(p.ctx, stock.Request{Item: "sku", Order: order, Buyer: buyer, Quantity: quantity})
	return err
}

// reserve takes a unit of "sku" for a buyer named as the order.
func (p *peer) reserve(order string) stock.Reservation {
	p.t.Helper()
	r, err := p.Reserve(p.ctx, stock.Request{Item: "sku", Order: order, Buyer: order, Quantity: 1})
	expect.Nil(p.t, err)
	return r
}

func (p *peer) sell(orders ...string) {
	p.t.Helper()
	together(p.t, orders, func(order string) error {
		return errors.Join(p.try(order, order, 1), p.Confirm(p.ctx, "sku", order))
	})
}

func (p *peer) awaitLapse(r stock.Reservation) {
	p.t.Helper()
	redistest.Eventually(p.t, "the hold has lapsed", func() bool { return time.Now().After(r.Expires) })
}

func (p *peer) wantLevels(item string, free, held, sold int64) {
	p.t.Helper()
	levels, err := p.Levels(p.ctx, item)
	expect.Nil(p.t, err)
	expect.Equal(p.t, "levels of "+item, levels, stock.Levels{Free: free, Held: held, Sold: sold})
}

func (p *peer) state(item, order string) stock.State {
	p.t.Helper()
	o, err := p.Order(p.ctx, item, order)
	expect.Nil(p.t, err)
	return o.State
}

func (p *peer) wantState(order string, want stock.State) {
	p.t.Helper()
	expect.Equal(p.t, "state of "+order, p.state("sku", order), want)
}

func (p *peer) wantAgreement(item string) {
	p.t.Helper()
	report, err := p.Audit(p.ctx, item)
	expect.Nil(p.t, err)
	if report.Count > 0 {
		p.t.Fatalf("Redis and the store differ: %+v", report)
	}
}

// reconnect waits until the peer has got over its broken connections.
func (p *peer) reconnect() {
	p.t.Helper()
	redistest.Eventually(p.t, "Redis answers", func() bool { return p.client.Redis().Ping(p.ctx).Err() == nil })
}

func together(t *testing.T, names []string, work func(name string) error) {
	t.Helper()
	errs, slots := make([]error, len(names)), make(chan struct{}, 500)
	var group sync.WaitGroup
	for i, name := range names {
		slots <- struct{}{}
		group.Go(func() {
			errs[i] = work(name)
			<-slots
		})
	}
	group.Wait()
	for _, err := range errs {
		expect.Nil(t, err)
	}
}

// background runs a call, and gives its error later.
func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func cart(order string, items ...string) stock.Cart {
	c := stock.Cart{Order: order, Buyer: order}
	for _, item := range items {
		c.Lines = append(c.Lines, stock.Line{Item: item, Quantity: 1})
	}
	return c
}

func (p *peer) tryCart(c stock.Cart) error {
	_, err := p.ReserveCart(p.ctx, c)
	return err
}

// bothWays runs a test without a store and with one.
func bothWays(t *testing.T, test func(t *testing.T, config stock.Config)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		test(t, stock.Config{})
	})
	t.Run("with a store", func(t *testing.T) {
		t.Parallel()
		test(t, stock.Config{Store: newStore(t, sqltest.New(t, sqltest.SQLite))})
	})
}

func newStore(t *testing.T, d sqltest.Database) *sqlstore.Store {
	t.Helper()
	return expect.Must(sqlstore.New(expect.Patient(t), d.Open(t), sqlstore.Config{}))
}

func sales(t *testing.T, store stock.Store, item string) (sold int64) {
	t.Helper()
	for sale, err := range store.Sales(t.Context(), item) {
		expect.Nil(t, err)
		if !sale.Refunded {
			sold += sale.Quantity
		}
	}
	return sold
}

var errDown = errors.New("the database is down")

// gate is a point in a store at which a test can stop the next call.
type gate struct{ next atomic.Pointer[stop] }

type stop struct {
	reached chan struct{}
	outcome chan error
}

func (g *gate) arm() *stop {
	s := &stop{make(chan struct{}), make(chan error, 1)}
	g.next.Store(s)
	return s
}

func (g *gate) fail() { g.arm().outcome <- errDown }

func (g *gate) pass(ctx context.Context) error {
	s := g.next.Swap(nil)
	if s == nil {
		return nil
	}
	close(s.reached)
	select {
	case err := <-s.outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// gatedStore is a real store with gates.
type gatedStore struct {
	stock.Store
	beforeRecord, afterRecord, afterSales, afterRemove, afterNoItem gate
	records, fences                                                 atomic.Int64
}

func newGatedStore(t *testing.T) *gatedStore {
	t.Helper()
	return &gatedStore{Store: newStore(t, sqltest.New(t, sqltest.SQLite))}
}

func (s *gatedStore) Record(ctx context.Context, groups [][]stock.Sale) ([]bool, error) {
	s.records.Add(1)
	if err := s.beforeRecord.pass(ctx); err != nil {
		return nil, err
	}
	accepted, err := s.Store.Record(ctx, groups)
	return accepted, errors.Join(err, s.afterRecord.pass(ctx))
}

// Item has a gate only for a removed item.
func (s *gatedStore) Item(ctx context.Context, id string) (stock.StoredItem, error) {
	item, err := s.Store.Item(ctx, id)
	if item.Removed {
		err = s.afterNoItem.pass(ctx)
	}
	return item, err
}

func (s *gatedStore) Fence(ctx context.Context, id string) (stock.StoredItem, error) {
	s.fences.Add(1)
	return s.Store.Fence(ctx, id)
}

func (s *gatedStore) Remove(ctx context.Context, id string) error {
	return errors.Join(s.Store.Remove(ctx, id), s.afterRemove.pass(ctx))
}

func (s *gatedStore) Sales(ctx context.Context, id string) iter.Seq2[stock.Sale, error] {
	return func(yield func(stock.Sale, error) bool) {
		for sale, err := range s.Store.Sales(ctx, id) {
			if !yield(sale, err) {
				return
			}
		}
		if err := s.afterSales.pass(ctx); err != nil {
			yield(stock.Sale{}, err)
		}
	}
}
