package locktest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/lock"
)

// These cases hold for every kind.

func heldLockIsBusy(t *testing.T, d duel) {
	h := d.a.Take(d.name)
	d.sibling.WantBusy(d.name)
	d.b.WantBusy(d.name)
	d.b.WantFree(d.name + ", another")
	WantLive(t, h)
	if left := time.Until(h.Expiry()); left <= 0 || left > Lease {
		t.Fatalf("the lease has %v left", left)
	}
	d.a.Unlock(h)
	expect.Is(t, context.Cause(h.Context()), context.Canceled)
	next := d.b.TakeFree(d.name)
	WantHigher(t, next.Token(), h.Token())
	WantHigher(t, 1<<53, next.Token())
	d.b.Unlock(next)
}

func waiterGetsIn(t *testing.T, d duel) {
	for _, waiter := range []Actor{d.b, d.sibling} {
		h := d.a.Take(d.name)
		later := waiter.Later(expect.Within(t, beforeALapse), d.name)
		later.WantWaiting(t)
		d.a.Unlock(h)
		next := later.Granted(t)
		WantHigher(t, next.Token(), h.Token())
		d.a.WantBusy(d.name)
		waiter.Unlock(next)
	}
}

func cancelledWaiterLeavesNothing(t *testing.T, d duel) {
	h := d.a.Take(d.name)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	cancelled, timedOut := d.b.Later(ctx, d.name), d.sibling.Later(expect.Within(t, moment), d.name)
	expect.Is(t, timedOut.Err(t), context.DeadlineExceeded)
	cancel()
	expect.Is(t, cancelled.Err(t), context.Canceled)
	WantLive(t, h)
	d.a.Unlock(h)
	d.a.WantFreeSoon(d.name)
}

func crowdNeverOverlaps(t *testing.T, d duel) {
	var g Guard
	var wg sync.WaitGroup
	for i := range 6 {
		actor := []Actor{d.a, d.b, d.sibling}[i%3]
		wg.Go(func() {
			for range 3 {
				h, err := actor.Lock(expect.Patient(t), d.name)
				if err == nil {
					err = errors.Join(g.Enter(h, actor.Share), h.Unlock(expect.Patient(t)))
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func doAlwaysReleases(t *testing.T, d duel) {
	failure := errors.New("work failed")
	expect.Nil(t, d.a.Do(expect.Patient(t), d.name, func(ctx context.Context) error {
		d.b.WantBusy(d.name)
		return ctx.Err()
	}))
	d.b.WantFree(d.name)

	expect.Equal(t, "error", d.a.Do(expect.Patient(t), d.name, func(context.Context) error { return failure }), failure)
	d.b.WantFree(d.name)

	for _, leave := range []func(){func() { panic(failure) }, runtime.Goexit} {
		var wg sync.WaitGroup
		wg.Go(func() {
			defer func() { _ = recover() }()
			err := d.a.Do(expect.Patient(t), d.name, func(context.Context) error {
				leave()
				return nil
			})
			t.Errorf("Do returned %v", err)
		})
		wg.Wait()
		d.b.WantFree(d.name)
	}
}

func oldHandleIsHarmless(t *testing.T, d duel) {
	old := d.a.Take(d.name)
	d.a.Unlock(old)
	for _, pair := range [][2]Actor{{d.a, d.b}, {d.b, d.a}} {
		taker, rival := pair[0], pair[1]
		h := taker.Take(d.name)
		d.a.Unlock(old)
		WantLive(t, h)
		rival.WantBusy(d.name)
		taker.Unlock(h)
	}
}

func contextBoundsOnlyTheWait(t *testing.T, d duel) {
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(expect.Patient(t), key{}, "trace"))
	h := d.a.Later(ctx, d.name).Granted(t)
	cancel()
	d.b.WantBusy(d.name)
	WantLive(t, h)
	expect.Equal(t, "value", h.Context().Value(key{}), "trace")
	_, hasDeadline := h.Context().Deadline()
	expect.Equal(t, "has a deadline", hasDeadline, false)

	if err := h.Unlock(ctx); err != nil {
		expect.Is(t, err, context.Canceled)
	}
	d.b.WantFreeSoon(d.name)
	expect.Is(t, d.a.Later(ctx, d.name).Err(t), context.Canceled)
	d.b.WantFree(d.name)
}

// AwkwardNames would share state, or fail, if anything took their bytes for syntax.
var AwkwardNames = []string{
	"a{b}c", "{}x", "}x", "{{x}}", "订单:7", "a:b", "a", "b", "A", " ", "a b", "a/b", ".", "epoch", "epoch:history", "La", "W", "-",
	"tab\tand\nnewline", "\x00", "\xff\xfe", "%s%d", "0", "00", strings.Repeat("n", lock.MaxNameLength),
}

func anyNameWorks(t *testing.T, s *suite) {
	for _, k := range s.kinds() {
		if k.Name != "mutex" && k.Name != "read against write" {
			continue // the others store their names as one of these does
		}
		t.Run(k.Name, func(t *testing.T) {
			d := s.duel(t, k)
			var holds []*lock.Hold
			var waiting []*Pending
			for _, name := range AwkwardNames {
				holds, waiting = append(holds, d.a.TakeFree(name)), append(waiting, d.b.Later(expect.Patient(t), name))
			}
			waiting[0].WantWaiting(t)
			for _, h := range holds {
				d.a.Unlock(h)
			}
			for i, h := range holds {
				next := waiting[i].Granted(t)
				WantHigher(t, next.Token(), h.Token())
				d.b.Unlock(next)
			}
			expect.Text(t, d.a.Later(expect.Patient(t), "").Err(t), "name is empty")
			expect.Text(t, d.a.Later(expect.Patient(t), strings.Repeat("n", lock.MaxNameLength+1)).Err(t), "at most 4096")
		})
	}
}

func holdsAreRenewed(t *testing.T, s *suite) {
	type held struct {
		name  string
		hold  *lock.Hold
		rival Actor
	}
	var all []held
	p := s.Open(t)
	for _, k := range s.kinds() {
		k.Config.Lease = s.ShortLease
		holder, rival := s.actor(t, p, k.Config, k.First), s.actor(t, s.b, lock.Config{}, k.Second)
		for _, name := range expect.Numbered(t.Name()+k.Name, 3) {
			all = append(all, held{name, holder.Take(name), rival})
		}
	}
	time.Sleep(3 * s.ShortLease)
	for _, h := range all {
		h.rival.WantBusy(h.name)
		WantLive(t, h.hold)
	}
	expect.Nil(t, p.Close())
	for _, h := range all {
		expect.Is(t, context.Cause(h.hold.Context()), lock.ErrLost)
		expect.Is(t, h.hold.Unlock(expect.Patient(t)), redlatch.ErrClosed)
		h.rival.WantFree(h.name)
	}
}

// Close does not release the lock of a function that goes on running, so to the others that holder has crashed.
func abandonedHoldsLapse(t *testing.T, s *suite) {
	p := s.Open(t)
	var working, all sync.WaitGroup
	working.Add(len(s.kinds()))
	defer all.Wait()
	all.Go(func() {
		working.Wait()
		_ = p.Close() // it reports the work that goes on
	})
	s.eachKind(t, func(t *testing.T, k Kind) {
		started := sync.OnceFunc(working.Done)
		defer started()
		k.Config.Lease = s.ShortLease
		holder, rival := s.actor(t, p, k.Config, k.First), s.actor(t, s.b, lock.Config{}, k.Second)
		err := holder.Do(expect.Patient(t), t.Name(), func(ctx context.Context) error {
			started()
			h := rival.Take(t.Name())
			expect.Is(t, context.Cause(ctx), redlatch.ErrClosed)
			rival.Unlock(h)
			return nil
		})
		expect.Is(t, err, lock.ErrLost)
	})
}
