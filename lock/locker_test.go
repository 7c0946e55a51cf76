package lock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/internal/expect"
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
		"Config.AtMost is -1s":                   {AtMost: -time.Second},
		"Config.AtMost is 99ms":                  {AtMost: 99 * time.Millisecond},
		"Config.AtLeast is -1s":                  {AtLeast: -time.Second},
		"Config.AtLeast 2s":                      {AtLeast: 2 * time.Second, AtMost: time.Second},
		"is not UTF-8":                           {Label: "\xff"},
	} {
		_, err := lock.New(client, config)
		expect.Text(t, err, want)
	}
	_, err := lock.New(nil, lock.Config{})
	expect.Text(t, err, "client is nil")
}

func TestDefaultLeaseFollowsAShortMaxLease(t *testing.T) {
	t.Parallel()
	server := expect.Must(embedded.Start())
	defer server.Close()
	client := expect.Must(server.Open(expect.Patient(t), redlatch.Config{MaxLease: 5 * time.Second}))
	defer client.Close()
	h := expect.Must(expect.Must(lock.New(client, lock.Config{})).Lock(expect.Patient(t), "job"))
	if left := time.Until(h.Expiry()); left <= 0 || left > 5*time.Second {
		t.Fatalf("the lease has %v left", left)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	t.Parallel()
	p := embeddedPeer(t)
	for want, name := range map[string]string{"name is empty": "", "at most 4096": strings.Repeat("n", lock.MaxNameLength+1)} {
		_, err := p.Lock(expect.Patient(t), name)
		expect.Text(t, err, want)
		_, err = p.inspector.Show(expect.Patient(t), name)
		expect.Text(t, err, want)
	}
}

func TestLockingAHeldNameFromItsOwnContextFailsAtOnce(t *testing.T) {
	t.Parallel()
	p := embeddedPeer(t)
	var outlived context.Context
	expect.Nil(t, p.Do(expect.Patient(t), "outer", func(ctx context.Context) error {
		outlived = context.WithoutCancel(ctx)
		return p.Do(ctx, "inner", func(ctx context.Context) error {
			for _, name := range []string{"outer", "inner"} {
				_, err := p.Lock(ctx, name)
				expect.Is(t, err, lock.ErrReentry)
			}
			return nil
		})
	}))
	p.unlock(expect.Must(p.Lock(outlived, "outer")))
}

func TestDoKeepsTheLockUntilWorkReturns(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	expect.Nil(t, a.Do(ctx, "job", func(ctx context.Context) error {
		cancel()
		expect.Is(t, ctx.Err(), context.Canceled)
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
		err := a.Do(expect.Patient(t), "job", func(ctx context.Context) error {
			proxy.Cut()
			<-ctx.Done()
			expect.Is(t, context.Cause(ctx), lock.ErrLost)
			return result
		})
		expect.Is(t, err, lock.ErrLost)
		if result != nil {
			expect.Is(t, err, result)
		}
	}
}

func TestDoSucceedsThoughItsReleaseFails(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	expect.Nil(t, a.Do(expect.Patient(t), "job", func(context.Context) error {
		proxy.Cut()
		return nil
	}))
}

func TestCloseEndsHoldsAndWaits(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	held, theirs := a.lock("held"), b.lock("theirs")
	behindOwn, behindTheirs := a.lockLater(expect.Patient(t), "held"), a.lockLater(expect.Patient(t), "theirs")
	b.awaitWaiters("theirs", 1)

	expect.Nil(t, a.client.Close())
	expect.Nil(t, a.client.Close())
	expect.Is(t, expect.Event(t, behindOwn).err, redlatch.ErrClosed)
	expect.Is(t, expect.Event(t, behindTheirs).err, redlatch.ErrClosed)
	awaitLoss(t, held)
	expect.Is(t, held.Unlock(expect.Patient(t)), redlatch.ErrClosed)
	b.unlock(theirs)
	b.wantFree("held")
	b.wantFree("theirs")

	_, err := a.TryLock(expect.Patient(t), "held")
	expect.Is(t, err, redlatch.ErrClosed)
	_, err = a.inspector.List(expect.Patient(t))
	expect.Is(t, err, redlatch.ErrClosed)
	_, err = lock.New(a.client, lock.Config{})
	expect.Is(t, err, redlatch.ErrClosed)
	expect.Nil(t, a.client.Redis().Ping(expect.Patient(t)).Err()) // borrowed, so still open
}

func TestCloseSaysWhenALockMayStillBeHeld(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	a.lock("job")
	proxy.Cut()
	expect.Is(t, a.client.Close(), redlatch.ErrUnavailable)
}

func TestCloseKeepsTheLockOfDoUntilWorkReturns(t *testing.T) {
	t.Parallel()
	for name, returnsInTime := range map[string]bool{"work winds down": true, "work goes on": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, _, _ := pair(t, long)
			closed := make(chan error, 1)
			err := a.Do(expect.Patient(t), "job", func(ctx context.Context) error {
				go func() { closed <- a.client.Close() }()
				expect.Event(t, ctx.Done())
				if !returnsInTime {
					expect.Text(t, expect.Event(t, closed), "has not returned")
					b.wantBusy("job")
				}
				return nil
			})
			expect.Is(t, err, redlatch.ErrClosed)
			if returnsInTime {
				expect.Nil(t, expect.Event(t, closed))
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
	go func() { released <- errorOf(b.inspector.ForceRelease(expect.Patient(t), "job")) }()
	awaitLoss(t, h)
	expect.Nil(t, a.client.Close())
	expect.Nil(t, expect.Event(t, released))
	b.wantFree("job")
	expect.Equal(t, "time left to wind down", time.Until(h.Expiry()) > 0, false)
}
