package ratelimit_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/ratelimit"
)

func restrictedPeer(t *testing.T, acl string, config ratelimit.Config) (*peer, *redistest.Server) {
	t.Helper()
	server := redistest.Start(t, "user app on >secret "+acl)
	return peerOn(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"}), config), server
}

func wantPermanent(t *testing.T, err error, text string) {
	t.Helper()
	expect.Text(t, err, text)
	expect.Equal(t, "unavailable", errors.Is(err, redlatch.ErrUnavailable), false)
}

func TestTheDocumentedCommandsAreEnough(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		p, server := restrictedPeer(t, "~test:* +eval +evalsha +time +mget +set +exists +unlink", daily(5, algorithm))
		lifeCycle(t, p, p)
		server.WantGoodTenant()
	})
}

func TestMissingPermissionIsAnErrorAndNoOutage(t *testing.T) {
	t.Parallel()
	for acl, text := range map[string]string{"~other:* +@all": "NOPERM", "~test:* +@all -set": "may not run"} {
		p, _ := restrictedPeer(t, acl, daily(5, ratelimit.GCRA))
		d, err := p.Allow(expect.Patient(t), "k")
		wantPermanent(t, err, text)
		expect.Equal(t, "decision", d, ratelimit.Decision{})
		expect.Equal(t, "lines in the log", p.log.Count("\n"), 0)
	}
}

func TestKeyThatFailsTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	p, server := restrictedPeer(t, "~test:*:api:* +@all", daily(5, ratelimit.GCRA))
	server.Do("HSET", p.RedisKey("foreign"), "a", "b")
	good := ratelimit.Ask{Limiter: p.Limiter, Key: "k", Permits: 1}
	for text, bad := range map[string]ratelimit.Ask{
		"NOPERM":     {Limiter: p.with("denied", daily(5, ratelimit.GCRA)).Limiter, Key: "k", Permits: 1},
		"other data": {Limiter: p.Limiter, Key: "foreign", Permits: 1},
	} {
		decisions, errs := ratelimit.Together(good, bad, good)
		wantPermanent(t, errs[1], text)
		expect.Equal(t, "the others are allowed", decisions[0].Allowed && decisions[2].Allowed, true)
	}
	p.want("k", 1, true, 0)
}

func TestOtherDataIsRefusedAndLeftAlone(t *testing.T) {
	forBoth(t, func(t *testing.T, algorithm ratelimit.Algorithm) {
		server := redistest.Start(t)
		p := newPeer(t, server.Addr, daily(5, algorithm))
		key, entry := p.RedisKey("k"), " 4000000000000000          0"
		plants := [][]string{{"RPUSH", key, "x"}}
		for _, value := range []string{
			"", "junk", "2 17280000000 1 4000000000000000 0", "1 17280000000 1 4000000000000000 1", "1 17280000000 1 40000000000000000000 0",
			"1 5 1 40000000000000000000 0", "2          1" + entry, "1        one" + entry, "1          1" + entry + " ",
			"1          2 the first is bad          0" + entry,
		} {
			plants = append(plants, []string{"SET", key, value})
		}
		for _, plant := range plants {
			server.Do(plant...)
			dump := server.Do("DUMP", key)
			for _, call := range calls {
				wantPermanent(t, call(expect.Patient(t), p, "k"), "other data or another format")
			}
			expect.Equal(t, "the key is unchanged", server.Do("DUMP", key) == dump, true)
		}
	})
}

func TestFullServerIsOneOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := newPeer(t, server.Addr, daily(100, ratelimit.GCRA))
	p.want("k", 1, true, 99)
	server.Do("CONFIG", "SET", "maxmemory", "1")
	probed := server.Number("cmdstat_mget") + 3
	redistest.Eventually(t, "two probes have failed", func() bool {
		expect.Equal(t, "local", p.take("k", 1).Local, true)
		return server.Number("cmdstat_mget") >= probed
	})
	for _, key := range expect.Numbered("k", 20) { // one server has one outage, though it could answer these
		expect.Equal(t, "local", p.peek(key).Local, true)
	}
	server.Do("CONFIG", "SET", "maxmemory", "0")
	p.awaitRedis("k")
	p.want("k", 1, true, 98)
	expect.Equal(t, "warnings", p.log.Count(outageLine), 1)
	expect.Equal(t, "causes", p.log.Count("OOM"), 1)
}
