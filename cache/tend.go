package cache

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// loadContext is a loader's context. It has no timer, because most loads are over before they are tended.
type loadContext struct {
	context.Context
	cancel   context.CancelCauseFunc
	deadline lease.Instant
}

func newLoadContext(caller context.Context, deadline lease.Instant) *loadContext {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(caller))
	return &loadContext{ctx, cancel, deadline}
}

func (c *loadContext) Deadline() (time.Time, bool) { return c.deadline.Time(), true }

func (c *loadContext) Err() error { return context.Cause(c.Context) }

// loadAlarm starts a goroutine to tend a load that is slow, or is still running when the client closes.
type loadAlarm struct {
	lease.Alarm
	tender  interface{ tend(load *loadContext) }
	ctx     *loadContext
	tending sync.WaitGroup
}

func (a *loadAlarm) ring() { a.tending.Go(func() { a.tender.tend(a.ctx) }) }

func (l *lifetime) setAlarm(a *loadAlarm, at lease.Instant) {
	l.alarmsMu.Lock()
	defer l.alarmsMu.Unlock()
	l.alarms.Set(a, at)
}

// endLoad returns once nobody tends the load.
func (l *lifetime) endLoad(a *loadAlarm) {
	l.alarmsMu.Lock()
	l.alarms.Clear(a)
	l.alarmsMu.Unlock()
	a.ctx.cancel(context.Canceled)
	a.tending.Wait()
}

// tend renews the leases of a load until it is over. At its deadline, or when the client closes, it lets the callers go.
func (f *fill[V]) tend(load *loadContext) {
	ctx, cancel := context.WithDeadline(f.life.open, load.deadline.Time())
	defer cancel()
	defer context.AfterFunc(load, cancel)()
	for ctx.Err() == nil {
		f.renew(ctx)
		sleep(ctx, f.remote.lease/3)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || f.life.closed() {
		load.cancel(ctx.Err())
		f.abandon(f.flights, f.interruption())
	}
}

// renew also finds the leases that have been revoked, so that new callers need not wait for a result that they cannot use.
func (f *fill[V]) renew(ctx context.Context) {
	renewals := make([]*op, len(f.flights))
	for i, fl := range f.flights {
		if fl.lease != nil {
			renewals[i] = f.remote.send(opRenew, fl.place, fl.lease.id)
		}
	}
	for i, fl := range f.flights {
		if fl.lease == nil {
			continue
		}
		a, began := renewals[i].await(ctx), lease.Instant(f.loadBegan.Load())
		if a.err == nil && a.verdict == "" && began != 0 {
			f.airborne.withdraw(fl, began)
		}
	}
}
