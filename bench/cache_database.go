package main

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
)

// database is what the loaders read. It has every id; those that it was made with can be written.
type database[V any] struct {
	shape[V]
	keys     []string
	versions []atomic.Int64
	loads    atomic.Int64
	// sealed says that every read must be a hit.
	sealed atomic.Bool
}

func newDatabase[V any](of shape[V], rows int) *database[V] {
	return &database[V]{shape: of, keys: keysUpTo(rows), versions: make([]atomic.Int64, rows)}
}

func (d *database[V]) load(_ context.Context, key string) (V, error) {
	if d.sealed.Load() {
		return *new(V), wrong("%s was loaded, though it is cached", key)
	}
	d.loads.Add(1)
	id, err := idOf(key)
	return d.row(id), err
}

func (d *database[V]) row(id int) V {
	if id < len(d.versions) {
		return d.make(stamp{id, int(d.versions[id].Load())})
	}
	return d.make(stamp{id: id})
}

// readAll takes every row through each cache, and compares it in full.
func (d *database[V]) readAll(ctx context.Context, caches ...cacheClient[V]) error {
	const readers = 64
	errs := make([]error, len(caches)*readers)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			for id := i % readers; id < len(d.keys) && errs[i] == nil; id += readers {
				var value V
				if value, errs[i] = caches[i/readers].get(ctx, d.keys[id]); errs[i] == nil && !reflect.DeepEqual(value, d.row(id)) {
					errs[i] = wrong("%s is not what the database has", d.keys[id])
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// fillRedis caches every row in Redis, in a contender's own format, through a client that it closes again.
func (d *database[V]) fillRedis(ctx context.Context, on stage, who cacheSetup[V]) error {
	filler := &harness{}
	defer filler.close()
	return d.readAll(ctx, who.connect(filler, on.server.Addr)(d.load))
}
