package lock_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// TestQueueFollowsAModel checks one lock against a slice: who holds it, and who is served next.
func TestQueueFollowsAModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		expect.Nil(t, flag.Set("rapid.seed", "1"))
	}
	server := redistest.Start(t)
	observer := newPeer(t, server.Addr, long).fresh()
	var peers []*peer
	for i := range 5 {
		peers = append(peers, newPeer(t, server.Addr, long).labelled(strconv.Itoa(i)))
	}
	type place struct {
		peer   int
		later  <-chan outcome
		cancel context.CancelFunc
	}
	runs := 0
	rapid.Check(t, func(rt *rapid.T) {
		runs++
		name := "job" + strconv.Itoa(runs)
		var line []place // the holder, then the waiters
		var hold *lock.Hold
		var token int64
		defer func() {
			for _, p := range line {
				p.cancel()
			}
		}()
		rt.Repeat(map[string]func(*rapid.T){
			"lock": func(rt *rapid.T) {
				i := rapid.IntRange(0, len(peers)-1).Draw(rt, "peer")
				if !slices.ContainsFunc(line, func(p place) bool { return p.peer == i }) {
					ctx, cancel := context.WithCancel(context.Background())
					line = append(line, place{i, peers[i].lockLater(ctx, name), cancel})
				}
			},
			"try": func(*rapid.T) {
				if len(line) > 0 {
					observer.wantBusy(name)
				} else {
					observer.wantFree(name)
				}
			},
			"leave": func(rt *rapid.T) {
				if len(line) == 0 {
					return
				}
				i := rapid.IntRange(0, len(line)-1).Draw(rt, "place")
				if line[i].cancel(); i == 0 {
					observer.unlock(hold)
					hold = nil
				} else {
					expect.Is(t, expect.Event(t, line[i].later).err, context.Canceled)
				}
				line = slices.Delete(line, i, i+1)
			},
			"": func(*rapid.T) {
				if len(line) == 0 {
					return
				}
				if hold == nil {
					hold = granted(t, line[0].later)
					wantHigher(t, hold.Token(), token)
					token = hold.Token()
				}
				observer.awaitWaiters(name, len(line)-1)
				status := observer.status(name)
				expect.Equal(t, "holder", status.Holder.Label, strconv.Itoa(line[0].peer))
				for i, w := range status.Waiters {
					expect.Equal(t, "waiter", w.Label, strconv.Itoa(line[i+1].peer))
				}
			},
		})
	})
}

// TestRandomCallsUnderFaults mixes every call with cancellations and network faults. No two holds may overlap, and at the
// end nothing may be held: the lease is long, so an orphan would stay.
func TestRandomCallsUnderFaults(t *testing.T) {
	server := redistest.Start(t)
	observer := newPeer(t, server.Addr, long).fresh()
	names, guards := expect.Numbered("job", 3), make([]guard, 3)
	ctx := expect.Within(t, 4*time.Second)
	var wg sync.WaitGroup
	for client := range uint64(3) {
		proxy := redistest.NewProxy(t, server.Addr)
		p := newPeer(t, proxy.Addr, long)
		wg.Go(func() { disturb(ctx, proxy, rand.New(rand.NewPCG(client, 100))) })
		for goroutine := range uint64(6) {
			wg.Go(func() {
				for random := rand.New(rand.NewPCG(client, goroutine)); ctx.Err() == nil; {
					i := random.IntN(len(names))
					if err := randomCall(p, names[i], &guards[i], random); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	wg.Wait()
	for i, name := range names {
		observer.cycle(name)
		if guards[i].grants.Load() == 0 {
			t.Errorf("%s was never granted", name)
		}
	}
}

func randomCall(p *peer, name string, g *guard, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(random.ExpFloat64()*float64(5*time.Millisecond)))
	defer cancel()
	acquire := p.Lock
	if random.IntN(4) == 0 {
		acquire = p.TryLock
	}
	h, err := acquire(ctx, name)
	if err == nil {
		if err = g.enter(h); err != nil {
			return err
		}
		err = h.Unlock(ctx)
	}
	if errors.Is(err, lock.ErrLocked) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, redlatch.ErrUnavailable) {
		time.Sleep(100 * time.Microsecond)
		return nil
	}
	return err
}

func disturb(ctx context.Context, proxy *redistest.Proxy, random *rand.Rand) {
	pause := func() { time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) }
	for ; ctx.Err() == nil; pause() {
		fault := proxy.Once(redistest.Action(random.IntN(4)), "Ljob")
		if random.IntN(10) == 0 {
			proxy.BlackHole()
		}
		pause()
		fault.Release()
		proxy.Heal()
	}
}
