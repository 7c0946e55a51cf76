package lock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func (p *peer) export(h *lock.Hold) string {
	p.t.Helper()
	handle, err := h.Export(expect.Patient(p.t))
	expect.Nil(p.t, err)
	return handle
}

func (p *peer) importLater(handle string) *locktest.Pending {
	ctx := expect.Patient(p.t)
	return locktest.Start(func() (*lock.Hold, error) { return p.Import(ctx, handle) })
}

func TestImportedHoldOutlivesItsExporterAndNoWaiterSlipsIn(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, short)
	old := a.lock("job")
	waiter := newPeer(t, server.Addr, short).as(locktest.Writer).Later(expect.Patient(t), "job")
	b.awaitWaiters("job", 1)
	sibling := a.as(locktest.Writer).Later(expect.Patient(t), "job")
	sibling.WantWaiting(t)
	handle := a.export(old)
	sibling.WantWaiting(t)
	expect.Nil(t, a.client.Close())

	h := b.labelled("importer").importLater(handle).Granted(t)
	expect.Equal(t, "name", h.Name(), "job")
	time.Sleep(short + short/3)
	holder := b.status("job").Holder
	expect.Equal(t, "holder", holder.Label, "importer")
	expect.Equal(t, "token", holder.Token, h.Token())
	waiter.WantWaiting(t)
	b.unlock(h)
	wantHigher(t, waiter.Granted(t).Token(), h.Token())
}

func TestHoldsOfAnyNameArePassedAround(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := expect.Must(a.LockAll(expect.Patient(t), locktest.AwkwardNames...))
	for _, p := range []*peer{b, b, a} {
		handle := p.export(h)
		if strings.ContainsFunc(handle, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("the handle %q would not survive a header or a shell", handle)
		}
		next := p.importLater(handle).Granted(t)
		wantHigher(t, next.Token(), h.Token())
		expect.Equal(t, "names", strings.Join(next.Names(), ","), strings.Join(h.Names(), ","))
		h = next
	}
	a.unlock(h)
	b.awaitIdle()
}

func TestOneOfManyImportersWins(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	peers := []*peer{a, b, b, newPeer(t, server.Addr, long)}
	for _, way := range []locktest.Way{locktest.Writer, locktest.All} {
		for range 5 {
			handle := a.export(a.as(way).Take("job"))
			var imports []*locktest.Pending
			for _, p := range peers {
				imports = append(imports, p.importLater(handle))
			}
			var holds []*lock.Hold
			for _, attempt := range imports {
				if !errors.Is(attempt.Err(t), lock.ErrLost) {
					holds = append(holds, attempt.Granted(t))
				}
			}
			expect.Equal(t, "winners", len(holds), 1)
			a.unlock(holds[0])
		}
	}
}

func TestLateImportTakesNothing(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	free, taken := a.export(a.lock("free")), a.export(a.lock("taken"))
	h := b.lock("taken")
	for _, handle := range []string{free, taken} {
		expect.Is(t, a.importLater(handle).Err(t), lock.ErrLost)
	}
	b.wantFree("free")
	b.unlock(h)
}

func TestExportGivesAWholeLease(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	h := a.lock("job")
	time.Sleep(200 * time.Millisecond)
	start := time.Now()
	a.export(h)
	if left := b.status("job").Holder.Remaining; left < long-time.Since(start) {
		t.Fatalf("%v are left", left)
	}
}

func TestHandOverThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	h := a.lock("job")
	fault := proxy.Once(redistest.DropReply, onJob)
	handle := a.export(h)
	expect.Event(t, fault.Struck)
	fault = proxy.Once(redistest.DropReply, onJob)
	h = a.importLater(handle).Granted(t)
	expect.Event(t, fault.Struck)
	expect.Equal(t, "token in Redis", b.status("job").Holder.Token, h.Token())
	a.unlock(h)
	b.wantFree("job")
}

func TestCancelledImportLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	a, b, proxy, _ := pair(t, long)
	handle := b.export(b.lock("job"))
	fault := proxy.Once(redistest.HoldReply, onJob)
	ctx, cancel := context.WithCancel(expect.Patient(t))
	attempt := locktest.Start(func() (*lock.Hold, error) { return a.Import(ctx, handle) })
	expect.Event(t, fault.Struck)
	cancel()
	expect.Is(t, attempt.Err(t), context.Canceled)
	b.cycle("job")
}

func TestHandleOfALockThatWasTakenOverIsVoid(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, short)
	h := a.lock("job")
	handle := a.export(h)
	takeover := b.takeoverLater("job")
	redistest.Eventually(t, "the takeover has arrived", func() bool {
		holder := b.status("job").Holder
		return holder == nil || holder.Revoked || holder.Token != h.Token()
	})
	expect.Is(t, a.importLater(handle).Err(t), lock.ErrLost)
	takeover.Granted(t)
}

// Redis forgets the import, so the handle may look unused again.
func TestHandleIsNotUsedTwiceAcrossALossOfData(t *testing.T) {
	t.Parallel()
	all := subtests{}
	for _, name := range []string{"empty restart", "restart from an old snapshot", "promoted replica that missed the write", "failback to the same process"} {
		all[name] = func(t *testing.T) {
			a, b, link, server := pair(t, long)
			handle := b.export(b.lock("job"))
			strike := redistest.Losses[name](t, server)
			first := a.importLater(handle).Granted(t)
			link.BlackHole()
			_, err := newPeer(t, strike(), long).Import(expect.Patient(t), handle)
			expect.Is(t, err, lock.ErrLost)
			wantLive(t, first)
		}
	}
	locktest.Together(t, all)
}

func TestWhatCannotBeExportedStaysHeld(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	outer := a.reentrant().lock("entered")
	for _, h := range []*lock.Hold{
		a.reader().Take("read"), a.with(lock.Config{AtMost: time.Hour}).lock("timed"),
		expect.Must(a.reentrant().Lock(outer.Context(), "entered")), outer,
	} {
		if name := h.Name(); errorOf(h.Export(expect.Patient(t))) == nil {
			t.Fatalf("the hold on %q was exported", name)
		}
		wantLive(t, h)
		b.wantBusy(h.Name())
	}
	h := a.lock("job")
	a.export(h)
	expect.Equal(t, "exported twice", errorOf(h.Export(expect.Patient(t))) == nil, false)
}

func TestBadHandlesTakeNothing(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	handle := a.export(a.lock("job"))
	bad := []string{"", " ", "junk", "\x00\xff", handle + handle, strings.Repeat("A", 1<<20)}
	for i := range len(handle) {
		bad = append(bad, handle[:i])
	}
	for _, garbage := range bad {
		if _, err := b.Import(expect.Patient(t), garbage); err == nil || errors.Is(err, redlatch.ErrUnavailable) || len(err.Error()) > 500 {
			t.Fatalf("importing %.80q gave %.500v", garbage, err)
		}
	}

	other := expect.Must(redlatch.New(server.Admin, redlatch.Config{Prefix: "other"}))
	defer other.Close()
	expect.Nil(t, other.DeclareFresh(expect.Patient(t)))
	expect.Equal(t, "imported under another prefix", errorOf(expect.Must(lock.New(other, lock.Config{})).Import(expect.Patient(t), handle)) == nil, false)
	b.importLater(handle).Granted(t)
}

func TestPermitsAreHandedOverBesideOtherHolders(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	for _, h := range []*lock.Hold{a.permits(2, 5).Take("job"), a.permits(2, 5).Take("job")} {
		b.importLater(a.export(h)).Granted(t)
		a.permits(2, 5).WantBusy("job")
		a.permits(1, 5).WantFree("job")
	}
}
