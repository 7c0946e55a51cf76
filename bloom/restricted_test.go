package bloom_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// commands are those in docs/bloom.md, but for INFO.
const commands = "+eval +evalsha +time +hget +hmget +hset +hdel"

func restrictedPeer(t *testing.T, server *redistest.Server) *peer {
	t.Helper()
	return peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"}), long)
}

func TestRestrictedUsers(t *testing.T) {
	t.Parallel()
	for info, warnings := range map[string]int{"+info": 0, "-info": 1} {
		server := redistest.Start(t, "user app on >secret ~test:* "+commands+" "+info)
		a := restrictedPeer(t, server)
		lifeCycle(t, a, restrictedPeer(t, server))
		expect.Equal(t, "warnings", a.log.Count("INFO is denied"), warnings)
		for _, entry := range expect.Must(server.Admin.ACLLog(t.Context(), 100).Result()) {
			if !strings.HasPrefix(entry.Object, "client") { // go-redis's own handshake
				t.Errorf("ACL LOG has %s", entry.Object)
			}
		}
	}
}

func TestFilterThatFailsTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user app on >secret ~test:*:user ~test:*:foreign +@all")
	p := restrictedPeer(t, server)
	p.rebuild(members)
	for _, key := range shardKeys {
		server.Do("SET", strings.Replace(key, "user", "foreign", 1), "a string")
	}
	var callers sync.WaitGroup
	for name, want := range map[string]string{"denied": "NOPERM", "foreign": "other data"} {
		callers.Go(func() {
			for range 20 {
				if err := p.with(name, roomy).Add(t.Context(), members...); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("filter %s: got %v", name, err)
				}
			}
		})
	}
	defer callers.Wait()
	for range 20 {
		p.wantWorking(members)
	}
}

func TestOtherFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	key := shardKeys[0]
	for _, plant := range [][]string{{"HSET", key, "epoch", "2 from the future"}, {"HSET", key, "live", "junk"}, {"SET", key, "a string"}} {
		a, _, _, server := pair(t, long)
		server.Do(plant...)
		dump := server.Do("DUMP", key)
		for _, call := range calls {
			expect.Text(t, call(expect.Patient(t), a), "other data or another format")
		}
		expect.Equal(t, "the key is unchanged", server.Do("DUMP", key) == dump, true)
	}
}

func TestFullServerAnswersAndAddsButBuildsNothing(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	before := fields(server)
	err := a.Rebuild(expect.Patient(t), meanwhile(func() { server.Do("CONFIG", "SET", "maxmemory", "1") }))
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "OOM")
	expect.Equal(t, "fields", fields(server), before)
	b.add(later)
	b.wantWorking(members, later)

	redistest.StartReplica(t, server.Addr) // which changes the replid, so that a look-up has to write
	a.wantWorking(members, later)
}
