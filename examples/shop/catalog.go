package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/stock"
	"github.com/redlatch/redlatch/stock/sqlstore"
)

// onSale is the id of the product that the page shows.
const onSale = "lantern"

type product struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Cents       int64  `json:"cents"`
	Quantity    int64  `json:"quantity"`
	PerBuyer    int64  `json:"per_buyer"`
}

// listings stands for the columns that a real shop has in a table of its own.
var listings = map[string]product{
	onSale: {Name: "Red paper lantern", Description: "Mulberry paper on bamboo, with a brass latch.", Cents: 2400},
}

// catalog reads products from the database, through a cache. A Bloom filter keeps made-up ids from reaching the database.
type catalog struct {
	store  *sqlstore.Store
	filter *bloom.Filter
	cache  *cache.Cache[product]
}

func newCatalog(client *redlatch.Client, store *sqlstore.Store) (*catalog, error) {
	filter, err := bloom.New(client, "product", bloom.Config{Capacity: 10_000})
	if err != nil {
		return nil, err
	}
	products, err := cache.New(client, "product", cache.Config[product]{Guard: filter, TTL: time.Minute, StaleFor: time.Hour})
	return &catalog{store, filter, products}, err
}

func (c *catalog) get(ctx context.Context, id string) (product, error) {
	if len(id) > stock.MaxIDLength {
		return product{}, cache.ErrNotFound
	}
	return c.cache.Get(ctx, id, c.load)
}

func (c *catalog) load(ctx context.Context, id string) (product, error) {
	item, err := c.store.Item(ctx, id)
	if err != nil && !errors.Is(err, stock.ErrNoItem) {
		return product{}, err
	}
	p, listed := listings[id]
	if err != nil || item.Removed || !listed {
		return product{}, cache.ErrNotFound
	}
	p.Quantity, p.PerBuyer = item.Quantity, item.PerBuyer
	return p, nil
}

// tendFilter builds the filter, at first and whenever Redis may have lost part of it. Until then it lets every id through.
func (c *catalog) tendFilter(ctx context.Context) error {
	status, err := c.filter.Status(ctx)
	if err != nil || status.Ready {
		return err
	}
	return except(c.filter.Rebuild(ctx, c.store.IDs(ctx)), bloom.ErrRebuilding)
}

func (s *shop) showProduct(r *http.Request) (product, error) {
	return s.catalog.get(r.Context(), r.PathValue("product"))
}
