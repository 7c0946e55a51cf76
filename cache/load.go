package cache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// source is a caller's loader, of one kind or the other.
type source[V any] struct {
	one  Loader[V]
	many BatchLoader[V]
}

func (s source[V]) missing() bool { return s.one == nil && s.many == nil }

// load sets value and found of each flight.
func (s source[V]) load(ctx context.Context, flights []*flight[V]) (err error) {
	if fl := flights[0]; s.one != nil {
		fl.value, err = s.one(ctx, fl.key)
		fl.found = err == nil
	} else {
		var values map[string]V
		values, err = s.many(ctx, keysOf(flights))
		for _, fl := range flights {
			fl.value, fl.found = values[fl.key]
		}
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// load calls the loader for flights, stores what it returns, and lands them.
func (f *fill[V]) load(flights []*flight[V]) {
	if err := f.callLoader(flights); err != nil {
		f.abandon(flights, err)
		return
	}
	if flights[0].over { // the loader has come back after its time
		return
	}
	prepared := make([]prepared[V], len(flights))
	for i, fl := range flights {
		prepared[i] = f.prepare(fl)
	}
	for i, fl := range flights {
		p := prepared[i]
		if fl.op != nil {
			// A lease that still stands proves that the key has not been invalidated.
			if a := fl.op.await(f.life.lingering); p.item != nil && a.verdict != "" && (p.storing || f.config.Tags == nil) {
				p.item.asOf, fl.stored = a.at.sent, p.storing && a.verdict == verdictStood
			}
		}
		if fl.stored {
			f.local.put(fl.key, p.item)
		}
		fl.loaded, fl.value = true, *new(V)
		f.airborne.land(fl, p.item, p.err)
	}
}

// callLoader waits for a slot and calls the loader, and meanwhile has the leases renewed.
func (f *fill[V]) callLoader(flights []*flight[V]) error {
	ctx, cancel := context.WithTimeout(f.ctx, f.config.LoadTimeout)
	f.loadBegan.Store(0)
	f.tending.Add(1)
	tender := time.AfterFunc(min(f.remote.lease/3, f.config.LoadTimeout), func() { f.tend(ctx, flights) })
	defer func() {
		if cancel(); !tender.Stop() {
			f.tending.Wait()
		} else {
			f.tending.Done()
		}
	}()

	if err := f.takeSlot(ctx); err != nil {
		return err
	}
	defer func() { <-f.slots }()
	f.counts.loads.Add(1)
	f.loadBegan.Store(int64(lease.Now()))
	err := f.from.load(ctx, flights)
	if err != nil && ctx.Err() != nil {
		return f.interruption()
	}
	return err
}

// interruption is why a load's context has ended. It must not pass for the end of a caller's own.
func (f *fill[V]) interruption() error {
	if f.life.closed() {
		return redlatch.ErrClosed
	}
	return fmt.Errorf("%w: it took longer than Config.LoadTimeout, %v", ErrLoadFailed, f.config.LoadTimeout)
}

func (f *fill[V]) takeSlot(ctx context.Context) error {
	select {
	case f.slots <- struct{}{}:
		return nil
	default:
	}
	select {
	case f.slots <- struct{}{}:
		return nil
	case <-time.After(f.config.LoadWait):
		return ErrOverloaded
	case <-ctx.Done():
		return f.interruption()
	}
}

// tend renews the leases of a slow load until ctx ends. If the load is still running then, its callers are let go.
func (f *fill[V]) tend(ctx context.Context, flights []*flight[V]) {
	defer f.tending.Done()
	renewals := make([]*op, len(flights))
	for ctx.Err() == nil {
		for i, fl := range flights {
			if fl.lease != nil {
				renewals[i] = f.remote.send(opRenew, fl.place, fl.lease.id)
			}
		}
		for i, fl := range flights {
			if fl.lease == nil {
				continue
			}
			a, began := renewals[i].await(ctx), lease.Instant(f.loadBegan.Load())
			if a.err == nil && a.verdict == "" && began != 0 {
				f.airborne.withdraw(fl, began)
			}
		}
		sleep(ctx, f.remote.lease/3)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || f.life.closed() {
		f.abandon(flights, f.interruption())
	}
}

// abandon gives up the leases of flights, and then lands them with an error. Other processes share a failure of the source.
func (f *fill[V]) abandon(flights []*flight[V], err error) {
	k := opFail
	switch {
	case errors.Is(err, ErrOverloaded):
		k = opRelease
		f.counts.overloads.Add(1)
	case f.life.closed():
		k = opRelease
	case !flights[0].over:
		f.counts.failures.Add(1)
	}
	var sent []*op
	for _, fl := range flights {
		if fl.lease != nil && !fl.over {
			sent = append(sent, f.remote.send(k, fl.place, fl.lease.id))
		}
	}
	for _, o := range sent {
		o.await(f.life.lingering) // a lease that stays runs out
	}
	f.landAll(flights, err)
}

// prepared is the outcome of a load for one key.
type prepared[V any] struct {
	item    *item[V]
	err     error
	storing bool
}

// prepare makes the item of a loaded flight, and sends the op that ends its lease, if it has one.
func (f *fill[V]) prepare(fl *flight[V]) (p prepared[V]) {
	p.item, fl.op = &item[V]{absent: !fl.found, asOf: lease.Instant(f.loadBegan.Load())}, nil
	value, o := &fl.value, originLoad
	if !fl.found {
		value, o = nil, originAbsent
	}
	b, err := f.encode(fl.key, value)
	defer b.done()
	if err != nil {
		p.item, p.err = nil, err
	} else if ttl := f.lifetimeOf(fl.key, value); fl.lease != nil && ttl > 0 && !f.tooLarge(b) {
		e := newEntry(fl.lease, fl.lease.serverTime()+ttl.Microseconds(), o, b)
		p.item.size, p.storing, fl.op = len(b.plain), true, f.store(fl.place, fl.lease.id, e, f.versionOf(value))
		f.describe(p.item, e, fl.lease)
		if b.packing == packingNone && !f.shared {
			p.item.payload = e.payload()
		}
	}
	if fl.lease != nil && !p.storing {
		fl.op = f.remote.send(opRelease, fl.place, fl.lease.id)
	}
	switch {
	case err != nil || !fl.found:
	case f.shared:
		p.item.value = fl.value
	case p.item.payload == "":
		p.item.payload = string(b.plain)
	}
	return p
}
