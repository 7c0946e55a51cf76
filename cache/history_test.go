package cache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// step is an operation on one key: a commit of a version, an invalidation that began after that commit and returned nil, or
// a read that returned the version.
type step struct {
	kind    string
	version int64
}

// span is what a read may return: nothing older than the last invalidation, and nothing that is not committed.
type span struct{ oldest, newest int64 }

var freshness = porcupine.Model{
	Init: func() any { return span{} },
	Step: func(state, input, _ any) (bool, any) {
		s, _ := state.(span)
		switch op, _ := input.(step); op.kind {
		case "commit":
			s.newest = max(s.newest, op.version)
		case "invalidate":
			s.oldest = max(s.oldest, op.version)
		default:
			return s.oldest <= op.version && op.version <= s.newest, s
		}
		return true, s
	},
}

// row is a key in the database, and its history.
type row struct {
	version atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
}

var historyStart = time.Now()

// record notes a call, unless it fails.
func (r *row) record(kind string, call func() (int64, error)) int64 {
	start := time.Since(historyStart)
	version, err := call()
	end := time.Since(historyStart)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.history = append(r.history, porcupine.Operation{Input: step{kind, version}, Call: int64(start), Return: int64(end)})
	}
	return version
}

func TestTheCheckerCatchesAStaleRead(t *testing.T) {
	t.Parallel()
	var r row
	for _, op := range []step{{"commit", 1}, {"read", 0}, {"invalidate", 1}, {"read", 0}} {
		expect.Equal(t, "fresh so far", porcupine.CheckOperations(freshness, r.history), true)
		r.record(op.kind, func() (int64, error) { return op.version, nil })
		time.Sleep(time.Millisecond)
	}
	expect.Equal(t, "fresh", porcupine.CheckOperations(freshness, r.history), false)
}

func TestHistoriesUnderFaultsAreFresh(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			server, rows := startFresh(t), make([]row, 8)
			c := config{RedisTimeout: 100 * time.Millisecond}
			if seed%2 == 1 {
				c.Tags = func(key, _ string) []string { return []string{key} }
			}
			ctx, stop := context.WithCancel(context.Background())
			var workers sync.WaitGroup
			var links []*redistest.Proxy
			var peers []*peer
			for i := range uint64(4) {
				c.DisableLocal, links = i == 3, append(links, redistest.NewProxy(t, server.Addr))
				p := newPeer(t, links[i].Addr, c)
				peers = append(peers, p)
				workers.Go(func() { readRows(ctx, p, rows, rand.New(rand.NewPCG(seed, i))) })
				workers.Go(func() { readRows(ctx, p, rows, rand.New(rand.NewPCG(seed, 10+i))) })
				workers.Go(func() { writeRows(ctx, p, rows, c.Tags != nil, rand.New(rand.NewPCG(seed, 20+i))) })
			}
			strikeFaults(server, links, rand.New(rand.NewPCG(seed, 30)))
			redistest.Eventually(t, "every part has had work", func() bool {
				return peers[0].Stats().LocalHits > 100 && peers[3].Stats().RedisHits > 100
			})
			stop()
			workers.Wait()

			counts := map[string]int{}
			for key := range rows {
				expect.Equal(t, fmt.Sprint("history of key ", key), porcupine.CheckOperationsTimeout(freshness, rows[key].history, 4*redistest.Patience), porcupine.Ok)
				for _, op := range rows[key].history {
					input, _ := op.Input.(step)
					counts[input.kind]++
				}
			}
			t.Logf("operations checked: %v", counts)
			expect.Equal(t, "some invalidations were confirmed", counts["invalidate"] > 0, true)
		})
	}
}

func readRows(ctx context.Context, p *peer, rows []row, random *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		key, slowness := random.IntN(len(rows)), time.Duration(random.IntN(10))*time.Millisecond
		rows[key].record("read", func() (int64, error) {
			text, err := p.Get(ctx, strconv.Itoa(key), func(context.Context, string) (string, error) {
				defer time.Sleep(slowness)
				return strconv.FormatInt(rows[key].version.Load(), 10), nil
			})
			if err != nil && ctx.Err() == nil {
				p.t.Errorf("a read failed: %v", err)
			}
			version, _ := strconv.ParseInt(text, 10, 64)
			return version, err
		})
	}
}

func writeRows(ctx context.Context, p *peer, rows []row, tagged bool, random *rand.Rand) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		key, dice := random.IntN(len(rows)), random.IntN(20)
		version := rows[key].record("commit", func() (int64, error) { return rows[key].version.Add(1), nil })
		rows[key].record("invalidate", func() (int64, error) {
			switch {
			case dice == 0:
				return version, p.Clear(ctx)
			case tagged && dice%2 == 0:
				return version, p.InvalidateTags(ctx, strconv.Itoa(key))
			}
			return version, p.Invalidate(ctx, strconv.Itoa(key))
		})
	}
}

// strikeFaults goes through every kind of fault once, in a random order.
func strikeFaults(server *redistest.Server, links []*redistest.Proxy, random *rand.Rand) {
	const outlastsALease = 2500 * time.Millisecond
	lasting := func(d time.Duration, fault func(*redistest.Proxy)) func(*redistest.Proxy) {
		return func(link *redistest.Proxy) {
			fault(link)
			time.Sleep(d)
			link.Heal()
		}
	}
	faults := []func(*redistest.Proxy){
		lasting(100*time.Millisecond, (*redistest.Proxy).Cut),
		lasting(outlastsALease, (*redistest.Proxy).BlackHole),
		lasting(time.Second, (*redistest.Proxy).MuteMessages),
		lasting(time.Second, func(link *redistest.Proxy) { link.Delay(30 * time.Millisecond) }),
		func(link *redistest.Proxy) {
			for range 5 {
				link.Once(redistest.DropReply, "evalsha")
			}
		},
		func(link *redistest.Proxy) { // single requests that arrive after their senders have moved on
			held := []*redistest.Fault{link.Once(redistest.HoldRequest, "renew"), link.Once(redistest.HoldRequest, ":cache:user:"), link.Once(redistest.HoldRequest, "lr[01]")}
			time.Sleep(1500 * time.Millisecond)
			for _, fault := range held {
				fault.Release()
			}
		},
		lasting(outlastsALease, func(link *redistest.Proxy) { // a restart from a snapshot, which one member cannot see
			server.Do("SAVE")
			time.Sleep(300 * time.Millisecond)
			link.BlackHole()
			server.Restart()
		}),
		lasting(outlastsALease, func(*redistest.Proxy) { server.Restart() }),
	}
	for _, i := range random.Perm(len(faults)) {
		time.Sleep(400 * time.Millisecond)
		faults[i](links[random.IntN(3)])
	}
}
