package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/zeromicro/go-zero/core/logx"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/redistest"
)

func init() {
	logx.Disable()
	*warmCap = 0
	redisTimeout = redistest.Patience
}

// A contender that is set up wrongly would make the comparison meaningless. The rounds check the results themselves.
func TestEveryContenderDoesItsWork(t *testing.T) {
	hot := fewRivals.table("One hot lock", "")
	// These differ from another table only in a count.
	repeats := func(w workload) bool {
		return strings.HasSuffix(w.name, " 1 goroutine") || strings.HasSuffix(w.name, " 1 caller") || strings.Contains(w.name, "100 members")
	}
	all := slices.Concat([]workload{hot}, cacheWorkloads(), bloomWorkloads(), stockWorkloads(), queueWorkloads(), ratelimitWorkloads())
	wantWorkDone(t, 1, slices.DeleteFunc(all, repeats))
}

var fewRivals = locking{clients: 2, goroutines: 3, names: 1, held: rivalry.held}

func wantWorkDone(t *testing.T, serverCount int, workloads []workload) {
	servers, addrs := startServers(t, serverCount)
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			w.length = 20 * time.Millisecond
			results, err := w.race(servers, strings.Join(addrs, ","), 1)
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range results {
				if m := r.median(); m.calls <= m.failures {
					t.Errorf("%s never succeeded: %+v", r.name, m)
				}
			}
		})
	}
}

func TestAContenderThatSkipsTheWorkEndsTheRun(t *testing.T) {
	uncached := cacheSetup[user]{connect: func(*harness, string) readThrough[user] {
		return func(load cache.Loader[user]) cacheClient[user] { return cacheClient[user]{get: load} }
	}}
	oneAnswer := cacheSetup[user]{connect: func(*harness, string) readThrough[user] {
		return func(cache.Loader[user]) cacheClient[user] {
			return cacheClient[user]{get: func(context.Context, string) (user, error) { return user{}, nil }}
		}
	}}
	server := redistest.Start(t)
	for name, c := range map[string]struct {
		who  cacheSetup[user]
		work cacheWork[user]
	}{
		"loads on a hit":      {uncached, hits(users, noLocal, 4, 1)},
		"stores no miss":      {uncached, misses(users, 1)},
		"gives another value": {oneAnswer, misses(users, 1)},
		"answers from memory": {cacheSetups[user](withLocal)[1], hits(users, noLocal, 1, 1)},
		"answers from Redis":  {cacheSetups[user](noLocal)[1], hits(users, withLocal, 4, 1)},
	} {
		w := workload{length: 10 * time.Millisecond, contenders: enter([]cacheSetup[user]{c.who}, c.work)}
		if _, err := w.race([]*redistest.Server{server}, server.Addr, 1); !errors.Is(err, errWrong) {
			t.Errorf("a cache that %s: got %v", name, err)
		}
	}
}

func TestTheSmallValueHasItsStatedSize(t *testing.T) {
	if data, err := msgpack.Marshal(newUser(stamp{id: 1000})); err != nil || len(data) < 240 || len(data) > 260 {
		t.Errorf("%d bytes, %v", len(data), err)
	}
}
