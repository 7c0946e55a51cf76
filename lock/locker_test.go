package lock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock"
)

// embeddedPeer is for tests of the client's own logic, which so run without Redis too.
func embeddedPeer(t *testing.T) *peer {
	t.Helper()
	return peerOn(t, backEnds["embedded"](t)(), redlatch.DefaultMaxLease)
}

func TestBadConfigNamesTheField(t *testing.T) {
	t.Parallel()
	client := embeddedPeer(t).client
	for want, config := range map[string]lock.Config{
		"Config.Lease is -1s":                    {Lease: -time.Second},
		"Config.Lease is 10ns":                   {Lease: 10},
		"Config.Lease 11s is above MaxLease 10s": {Lease: 11 * time.Second},
		"Config.Label has 257 bytes":             {Label: strings.Repeat("x", 257)},
		"Config.Label has a control character":   {Label: "two\nlines"},
		"is not UTF-8":                           {Label: "\xff"},
	} {
		_, err := lock.New(client, config)
		wantText(t, err, want)
	}
	_, err := lock.New(nil, lock.Config{})
	wantText(t, err, "client is nil")
}

func TestDefaultLeaseFollowsAShortMaxLease(t *testing.T) {
	t.Parallel()
	server := must(embedded.Start())
	defer server.Close()
	client := must(server.Open(patient(t), redlatch.Config{MaxLease: 5 * time.Second}))
	defer client.Close()
	h := must(must(lock.New(client, lock.Config{})).Lock(patient(t), "job"))
	if left := time.Until(h.Expiry()); left <= 0 || left > 5*time.Second {
		t.Fatalf("the lease has %v left", left)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	t.Parallel()
	p := embeddedPeer(t)
	for want, name := range map[string]string{"name is empty": "", "at most 4096": strings.Repeat("n", lock.MaxNameLength+1)} {
		_, err := p.Lock(patient(t), name)
		wantText(t, err, want)
		_, err = p.inspector.Show(patient(t), name)
		wantText(t, err, want)
	}
}

func TestLockContextBoundsOnlyTheWait(t *testing.T) {
	t.Parallel()
	type key struct{}
	p := embeddedPeer(t)
	ctx, cancel := context.WithCancel(context.WithValue(patient(t), key{}, "trace"))
	h := must(p.Lock(ctx, "job"))
	cancel()
	wantLive(t, h)
	wantEqual(t, "value", h.Context().Value(key{}), "trace")
	_, hasDeadline := h.Context().Deadline()
	wantEqual(t, "has a deadline", hasDeadline, false)

	_, err := p.Lock(ctx, "free")
	wantIs(t, err, context.Canceled)
	p.wantFree("free")
}

func TestLockingAHeldNameFromItsOwnContextFailsAtOnce(t *testing.T) {
	t.Parallel()
	p := embeddedPeer(t)
	var outlived context.Context
	wantNil(t, p.Do(patient(t), "outer", func(ctx context.Context) error {
		outlived = context.WithoutCancel(ctx)
		return p.Do(ctx, "inner", func(ctx context.Context) error {
			for _, name := range []string{"outer", "inner"} {
				_, err := p.Lock(ctx, name)
				wantIs(t, err, lock.ErrReentry)
			}
			return nil
		})
	}))
	p.unlock(must(p.Lock(outlived, "outer")))
}

func TestDoKeepsTheLockUntilWorkReturns(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	ctx, cancel := context.WithCancel(patient(t))
	wantNil(t, a.Do(ctx, "job", func(ctx context.Context) error {
		cancel()
		wantIs(t, ctx.Err(), context.Canceled)
		time.Sleep(2 * short)
		b.wantBusy("job")
		return nil
	}))
	b.cycle("job")
}

func TestDoReportsALostLock(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, short)
	for _, result := range []error{nil, errors.New("work failed")} {
		proxy.Heal()
		err := a.Do(patient(t), "job", func(ctx context.Context) error {
			proxy.Cut()
			<-ctx.Done()
			wantIs(t, context.Cause(ctx), lock.ErrLost)
			return result
		})
		wantIs(t, err, lock.ErrLost)
		if result != nil {
			wantIs(t, err, result)
		}
	}
}

func TestDoSucceedsThoughItsReleaseFails(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	wantNil(t, a.Do(patient(t), "job", func(context.Context) error {
		proxy.Cut()
		return nil
	}))
}

func TestCloseEndsHoldsAndWaits(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	held, theirs := a.lock("held"), b.lock("theirs")
	behindOwn, behindTheirs := a.lockLater(patient(t), "held"), a.lockLater(patient(t), "theirs")
	b.awaitWaiters("theirs", 1)

	wantNil(t, a.client.Close())
	wantNil(t, a.client.Close())
	wantIs(t, await(t, behindOwn).err, redlatch.ErrClosed)
	wantIs(t, await(t, behindTheirs).err, redlatch.ErrClosed)
	awaitLoss(t, held)
	wantIs(t, held.Unlock(patient(t)), redlatch.ErrClosed)
	b.unlock(theirs)
	b.wantFree("held")
	b.wantFree("theirs")

	_, err := a.TryLock(patient(t), "held")
	wantIs(t, err, redlatch.ErrClosed)
	_, err = a.inspector.List(patient(t))
	wantIs(t, err, redlatch.ErrClosed)
	_, err = lock.New(a.client, lock.Config{})
	wantIs(t, err, redlatch.ErrClosed)
	wantNil(t, a.client.Redis().Ping(patient(t)).Err()) // borrowed, so still open
}

func TestCloseSaysWhenALockMayStillBeHeld(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	a.lock("job")
	proxy.Cut()
	wantIs(t, a.client.Close(), redlatch.ErrUnavailable)
}

func TestCloseKeepsTheLockOfDoUntilWorkReturns(t *testing.T) {
	t.Parallel()
	for name, returnsInTime := range map[string]bool{"work winds down": true, "work goes on": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, _, _ := pair(t, long)
			closed := make(chan error, 1)
			err := a.Do(patient(t), "job", func(ctx context.Context) error {
				go func() { closed <- a.client.Close() }()
				await(t, ctx.Done())
				if !returnsInTime {
					wantText(t, await(t, closed), "has not returned")
					b.wantBusy("job")
				}
				return nil
			})
			wantIs(t, err, redlatch.ErrClosed)
			if returnsInTime {
				wantNil(t, await(t, closed))
				b.wantFree("job")
			}
		})
	}
}

func TestCloseReleasesAHoldThatWasLost(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	awaitSubscribers(t, server, 1)
	h, released := a.lock("job"), make(chan error, 1)
	go func() { released <- errorOf(b.inspector.ForceRelease(patient(t), "job")) }()
	awaitLoss(t, h)
	wantNil(t, a.client.Close())
	wantNil(t, await(t, released))
	b.wantFree("job")
	wantEqual(t, "time left to wind down", time.Until(h.Expiry()) > 0, false)
}
