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

// load gives each flight a row.
func (s source[V]) load(ctx context.Context, flights []*flight[V]) (err error) {
	if fl := flights[0]; s.one != nil {
		fl.row = new(item[V])
		fl.row.value, err = s.one(ctx, fl.key)
		fl.row.absent = err != nil
	} else {
		var values map[string]V
		values, err = s.many(ctx, keysOf(flights))
		for _, fl := range flights {
			value, found := values[fl.key]
			fl.row = &item[V]{value: value, absent: !found}
		}
	}
	switch {
	case err == nil || !errors.Is(err, ErrNotFound):
		return err
	case len(flights) > 1:
		return fmt.Errorf("%w: ErrNotFound from a BatchLoader does not say which keys are absent; leave those out of the map", ErrLoadFailed)
	}
	return nil
}

// load calls the loader for the fill's flights, stores what it returns, and lands them.
func (f *fill[V]) load() {
	flights := f.flights
	if err := f.callLoader(); err != nil {
		f.abandon(flights, err)
		return
	}
	if flights[0].over { // the loader has come back after its time
		return
	}
	for _, fl := range flights {
		f.keep(fl)
	}
	for _, fl := range flights {
		if fl.over {
			continue
		}
		if fl.op != nil {
			// A lease that still stands proves that the key has not been invalidated, but only a store checks the tags.
			a := fl.op.await(context.Background())
			if a.verdict != "" && (fl.stored || f.config.Tags == nil) {
				fl.row.asOf = a.at.sent
			}
			fl.stored = fl.stored && a.verdict == verdictStood
		}
		if fl.loaded = true; fl.stored {
			f.local.put(fl.key, fl.row)
		}
		f.airborne.land(fl, fl.row, nil)
	}
}

// keep completes the row of a loaded flight, and sends the op that ends its lease, if it has one.
func (f *fill[V]) keep(fl *flight[V]) {
	it, value, o := fl.row, &fl.row.value, originLoad
	if it.asOf, fl.op = lease.Instant(f.loadBegan.Load()), nil; it.absent {
		value, o = nil, originAbsent
	}
	b, err := f.encode(fl.key, value)
	defer b.done()
	if err != nil {
		f.abandon([]*flight[V]{fl}, err)
		return
	}
	if ttl := f.lifetimeOf(fl.key, value); fl.lease != nil && ttl > 0 && !f.tooLarge(b) {
		e := newEntry(fl.lease, fl.lease.serverTime()+ttl.Microseconds(), o, b)
		it.size, fl.stored, fl.op = len(b.plain), true, f.store(fl.place, fl.lease.id, e, f.versionOf(value))
		f.describe(it, e, fl.lease)
		if b.packing == packingNone && !f.shared {
			it.payload = e.payload()
		}
	} else if fl.lease != nil {
		fl.op = f.remote.send(opWaive, fl.place, fl.lease.id)
	}
	if !f.shared && it.payload == "" {
		it.payload = string(b.plain)
	}
	if !f.shared || it.absent {
		it.value = *new(V)
	}
}

// callLoader waits for a slot and calls the loader, and has the load tended if that takes long.
func (f *fill[V]) callLoader() error {
	now := lease.Now()
	ctx := newLoadContext(f.caller, now.Add(f.config.LoadTimeout))
	f.alarm.tender, f.alarm.ctx = f, ctx
	f.life.setAlarm(&f.alarm, now.Add(min(f.remote.lease/3, f.config.LoadTimeout)))
	defer f.life.endLoad(&f.alarm)

	select {
	case f.slots <- struct{}{}:
	default:
		if err := f.awaitSlot(ctx); err != nil {
			return err
		}
		now = lease.Now()
	}
	defer func() { <-f.slots }()
	f.counts.loads.Add(1)
	f.loadBegan.Store(int64(now))
	err := f.from.load(ctx, f.flights)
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

func (f *fill[V]) awaitSlot(ctx context.Context) error {
	select {
	case f.slots <- struct{}{}:
		return nil
	case <-time.After(f.config.LoadWait):
		return ErrOverloaded
	case <-ctx.Done():
		return f.interruption()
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
		o.await(context.Background()) // a lease that stays runs out
	}
	f.landAll(flights, err)
}
