package lock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// In each case Redis has begun to keep the lock, but the caller never learns of that.
func TestAcquireThatFailsLateKeepsNothing(t *testing.T) {
	t.Parallel()
	type scene struct {
		a      *peer
		proxy  *redistest.Proxy
		cancel context.CancelFunc
		call   *locktest.Pending
	}
	all := subtests{}
	for name, fail := range map[string]func(t *testing.T, s scene){
		"cancelled": func(t *testing.T, s scene) {
			s.cancel()
			expect.Is(t, s.call.Err(t), context.Canceled)
		},
		"closed": func(t *testing.T, s scene) {
			go s.a.client.Close()
			expect.Is(t, s.call.Err(t), redlatch.ErrClosed)
		},
		"an outage that outlasts the lease": func(t *testing.T, s scene) {
			s.proxy.Cut()
			expect.Is(t, s.call.Err(t), redlatch.ErrUnavailable)
			time.Sleep(short + 3*time.Second)
			s.proxy.Heal()
		},
	} {
		all[name] = func(t *testing.T) {
			a, b, proxy, _ := pair(t, short)
			ctx, cancel := context.WithCancel(expect.Patient(t))
			defer cancel()
			proxy.MuteMessages()
			replies := []*redistest.Fault{proxy.Once(redistest.HoldReply, `,k\d+`)}
			for range 7 { // for the renewals that are sent again
				replies = append(replies, proxy.Once(redistest.HoldReply, `,k\d+`))
			}
			keeper := a.with(lock.Config{AtLeast: time.Hour})
			call := locktest.Start(func() (*lock.Hold, error) { return keeper.TryLock(ctx, "job") })
			expect.Event(t, replies[0].Struck)
			fail(t, scene{a, proxy, cancel, call})
			for _, reply := range replies {
				reply.Release()
			}
			b.cycle("job")
		}
	}
	locktest.Together(t, all)
}

func TestImportedHoldIsStillKept(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	handle := expect.Must(a.with(lock.Config{AtLeast: time.Hour}).lock("job").Export(expect.Patient(t)))
	b.unlock(expect.Must(b.Import(expect.Patient(t), handle)))
	_, err := a.TryLock(expect.Patient(t), "job")
	expect.Is(t, err, lock.ErrLocked)
	expect.Text(t, err, "for at least another")
}

func TestCrashedHolderOfAKeptLockShowsAsKept(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, short)
	a.with(lock.Config{AtLeast: time.Hour}).lock("job")
	expect.Equal(t, "kept", b.status("job").Holder.Kept, false)
	proxy.Cut()
	redistest.Eventually(t, "the lease is over", func() bool { return b.status("job").Holder.Kept })
}
