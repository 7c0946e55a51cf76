package cache

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
)

// A fill that waits for another process asks again this often, in case no wake-up comes.
const recheck, recheckIfSubscribed = 50 * time.Millisecond, 250 * time.Millisecond

// fill is the goroutine behind the flights that one call has started. It claims their keys, and loads those that it is given.
// Those that other processes are loading are waited for by a fill that holds no lease, so fills cannot deadlock.
type fill[V any] struct {
	*Cache[V]
	caller   context.Context // only for its values
	from     source[V]
	optional bool // it is a refresh, which is pointless without a lease
	flights  []*flight[V]
	woken    chan struct{}

	alarm     loadAlarm
	loadBegan atomic.Int64 // an Instant; zero until the loader is called

	// Room for a fill of one key.
	first flight[V]
	room  [2]*flight[V]
}

// add returns a new flight of the fill.
func (f *fill[V]) add() *flight[V] {
	fl := &f.first
	if f.flights == nil {
		f.flights = f.room[:0:1]
	} else {
		fl = new(flight[V])
	}
	fl.fill, fl.landed, f.flights = f, make(chan struct{}), append(f.flights, fl)
	return fl
}

func (f *fill[V]) start() {
	if f.life.enter() {
		go f.run()
	} else {
		f.landAll(f.flights, redlatch.ErrClosed)
	}
}

func (f *fill[V]) run() {
	defer f.life.running.Done()
	returned := false
	defer func() {
		if !returned { // a function of the user's has panicked, or called Goexit
			reason := recover()
			f.remote.client.Settings().Logger.Error("redlatch: a load did not return", "cache", f.name, "panic", reason, "stack", string(debug.Stack()))
			f.abandon(f.flights, fmt.Errorf("%w: it panicked or called Goexit: %v", ErrLoadFailed, reason))
		}
	}()
	f.fly()
	returned = true
}

func (f *fill[V]) fly() {
	var giveUp lease.Instant
	for pending := f.guard(); len(pending) > 0; {
		var ours []*flight[V]
		if ours, pending = f.claim(pending); len(ours) > 0 {
			if len(pending) > 0 {
				(&fill[V]{Cache: f.Cache, caller: f.caller, from: f.from, optional: f.optional, woken: f.woken, flights: pending}).start()
			}
			f.flights = ours
			f.load()
			return
		}
		if len(pending) > 0 {
			if giveUp = cmp.Or(giveUp, lease.Now().Add(2*f.config.LoadTimeout)); lease.Now() > giveUp {
				f.landAll(pending, fmt.Errorf("%w: other processes have held its lease for twice Config.LoadTimeout", ErrLoadFailed))
				return
			}
			f.awaitWakeUp()
		}
	}
}

// guard lands the flights of keys that cannot exist, and returns the others.
func (f *fill[V]) guard() []*flight[V] {
	if f.config.Guard == nil || f.optional || f.flights[0].since != 0 || f.remote.breakers[f.flights[0].shard].watch() == nil {
		return f.flights
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(f.caller), f.config.RedisTimeout)
	defer cancel()
	absent := &item[V]{absent: true, asOf: lease.Now()}
	maybe, err := f.config.Guard.MayContainMany(ctx, keysOf(f.flights))
	if err != nil || len(maybe) != len(f.flights) {
		return f.flights
	}
	var rest []*flight[V]
	for i, fl := range f.flights {
		if maybe[i] {
			rest = append(rest, fl)
		} else {
			f.counts.guarded.Add(1)
			f.airborne.land(fl, absent, nil)
		}
	}
	return rest
}

// claim lands the flights that Redis can answer, and returns those to load and those to wait for.
func (f *fill[V]) claim(flights []*flight[V]) (ours, busy []*flight[V]) {
	ours = f.room[1:1]
	for len(flights) > 0 {
		for _, fl := range flights {
			if fl.rejected == "" && fl.since == 0 {
				fl.op = f.remote.send(opClaim, fl.place)
			} else {
				fl.op = f.remote.send(opReclaim, fl.place, reclaimTerms(fl.rejected, fl.since))
			}
		}
		var again []*flight[V]
		for _, fl := range flights {
			switch a := fl.op.await(context.Background()); {
			case a.verdict == verdictLeased:
				fl.lease, ours = a.at, append(ours, fl)
			case a.verdict == verdictWaived && !fl.waived: // once may be an accident; after that, waiting is in vain
				fl.waived, fl.since, again = true, a.at.now, append(again, fl)
			case a.err != nil || a.verdict == verdictFull || a.verdict == verdictWaived:
				if f.counts.bypassed.Add(1); f.optional {
					f.airborne.land(fl, nil, nil)
				} else {
					ours = append(ours, fl)
				}
			case a.verdict == verdictBusy:
				if busy = append(busy, fl); fl.since == 0 {
					fl.since = a.at.now
				}
			case a.verdict == verdictFailed:
				f.airborne.land(fl, nil, fmt.Errorf("%w in another process", ErrLoadFailed))
			default:
				if it, _ := f.decode(a); f.usable(it, a, fl.key) {
					f.airborne.land(fl, it, nil)
				} else {
					fl.rejected, again = entry(a.verdict).began(), append(again, fl)
				}
			}
		}
		flights = again
	}
	if f.life.closed() {
		f.abandon(slices.Concat(ours, busy), redlatch.ErrClosed)
		return nil, nil
	}
	return ours, busy
}

func (f *fill[V]) awaitWakeUp() {
	wait := recheck
	if f.airborne.subscribed.Load() {
		wait = recheckIfSubscribed
	}
	select {
	case <-f.woken:
	case <-time.After(wait):
	case <-f.life.open.Done():
	}
}

func (f *fill[V]) landAll(flights []*flight[V], err error) {
	for _, fl := range flights {
		f.airborne.land(fl, nil, err)
	}
}

func keysOf[V any](flights []*flight[V]) []string {
	keys := make([]string, len(flights))
	for i, fl := range flights {
		keys[i] = fl.key
	}
	return keys
}
