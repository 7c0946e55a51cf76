package ratelimit_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

// waitInLine starts a waiter, and returns once it has that place in the line of "k".
func (p *peer) waitInLine(ctx context.Context, permits, place int) <-chan error {
	p.t.Helper()
	done := make(chan error, 1)
	go func() { done <- p.WaitN(ctx, "k", permits) }()
	redistest.Eventually(p.t, "the waiter is in line", func() bool { return p.InLine("k") == place })
	return done
}

func TestWaitersAllPassAndNoFasterThanTheRate(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server, config := redistest.Start(t), daily(20, algorithm)
		config.Per = 50 * time.Millisecond
		peers := []*peer{newPeer(t, server.Addr, config), newPeer(t, server.Addr, config)}
		start, done := time.Now(), make(chan error, 300)
		for i := range cap(done) {
			go func() { done <- peers[i%2].WaitN(t.Context(), "k", 1+i%3/2) }()
		}
		for range cap(done) {
			expect.Nil(t, expect.Event(t, done))
		}
		expect.Equal(t, "400 permits took 19 periods", time.Since(start) >= 19*config.Per, true)
		expect.Equal(t, "lines left", peers[0].InLine("k"), -1)
	})
}

func TestWaitersStandInLineAndOnlyTheFirstAsks(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, daily(10, ratelimit.GCRA))
	p.want("k", 10, true, 0)
	start := time.Now()
	firstCtx, cancelFirst := context.WithCancel(t.Context())
	first := p.waitInLine(firstCtx, 1, 1)
	var others []<-chan error
	for i, permits := range []int{4, 3, 3, 5, 1, 1, 1} {
		others = append(others, p.waitInLine(t.Context(), permits, i+2))
	}
	expect.Is(t, p.Wait(expect.Within(t, 100*time.Millisecond), "k"), context.DeadlineExceeded)
	if asked := server.Number("cmdstat_mget"); asked > 2+int(time.Since(start)/time.Second) {
		t.Fatalf("Redis was asked %d times", asked)
	}

	expect.Nil(t, p.Reset(t.Context(), "k"))
	cancelFirst()
	expect.Is(t, expect.Event(t, first), context.Canceled)
	for _, done := range others[:3] {
		expect.Nil(t, expect.Event(t, done))
	}
	expect.Equal(t, "still in line", p.InLine("k"), 4)
	expect.Nil(t, p.client.Close())
	for _, done := range others[3:] {
		expect.Is(t, expect.Event(t, done), redlatch.ErrClosed)
	}
}

func TestSparePermitsLetWaitersAskTogether(t *testing.T) {
	t.Parallel()
	a, b, proxy := proxied(t, daily(5, ratelimit.GCRA))
	a.want("k", 5, true, 0)
	ctx, cancel := context.WithCancel(t.Context())
	a.waitInLine(ctx, 5, 1)
	first, second, third := a.waitInLine(t.Context(), 1, 2), a.waitInLine(t.Context(), 2, 3), a.waitInLine(t.Context(), 2, 4)
	last := a.waitInLine(t.Context(), 1, 5)

	// Two permits cost 9.6 hours. The two requests for them may go together or apart.
	held, alsoHeld := proxy.Once(redistest.HoldRequest, "34560000000"), proxy.Once(redistest.HoldRequest, "34560000000")
	asked := proxy.Once(redistest.HoldRequest, "69120000000") // the slack of a request for one
	cancel()
	expect.Event(t, asked.Struck)
	expect.Nil(t, b.Reset(t.Context(), "k"))
	asked.Release()
	expect.Nil(t, expect.Event(t, first))
	expect.Event(t, held.Struck)
	expect.Equal(t, "asking", a.Asking("k"), 2)

	b.want("k", 2, true, 2) // so that one of them is denied
	held.Release()
	alsoHeld.Release()
	redistest.Eventually(t, "one has passed", func() bool { return a.InLine("k") == 2 && a.Asking("k") == 1 })
	expect.Nil(t, a.client.Close())
	errs := errors.Join(expect.Event(t, second), expect.Event(t, third))
	expect.Equal(t, "their errors", errs.Error(), redlatch.ErrClosed.Error())
	expect.Is(t, expect.Event(t, last), redlatch.ErrClosed)
}

func TestWaiterOnTheLocalShareNoticesThatRedisIsBack(t *testing.T) {
	t.Parallel()
	a, _, proxy := proxied(t, daily(10, ratelimit.GCRA))
	proxy.Cut()
	expect.Nil(t, a.Wait(expect.Patient(t), "k"))
	done := a.waitInLine(t.Context(), 1, 1)
	proxy.Heal()
	expect.Nil(t, expect.Event(t, done))
	a.want("k", 1, true, 8)
}
