package lock_test

import (
	"context"
	"flag"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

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
