package main

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

// alone is a trial of one goroutine.
func alone(call func(ctx context.Context) error) trial {
	return trial{goroutines: 1, operation: func(int, int) operation {
		return func(ctx context.Context, _ int) error { return call(ctx) }
	}}
}

func TestAStalledServerAnswersAfterTheRound(t *testing.T) {
	const length = 100 * time.Millisecond
	servers, _ := startServers(t, 2)
	for i, server := range servers {
		start, answered := time.Now(), time.Duration(math.MaxInt64)
		_, err := workload{}.pass(servers, 2, alone(func(ctx context.Context) error {
			err := server.Admin.Ping(ctx).Err()
			answered = min(answered, time.Since(start))
			return err
		}), length, 0)
		if err != nil || answered < length {
			t.Errorf("server %d answered after %v: %v", i, answered, err)
		}
	}
}

func TestServerCPUIsThatOfAllServers(t *testing.T) {
	servers, _ := startServers(t, 2)
	var used float64
	s, err := workload{}.pass(servers, 0, alone(func(context.Context) error {
		before := serverCPU(servers[1])
		servers[1].Do("EVAL", "for i = 1, 1e7 do end", "0")
		used += serverCPU(servers[1]) - before
		return nil
	}), time.Millisecond, 0)
	if total := s.serverCPU * float64(s.calls) / 1e6; err != nil || total < used {
		t.Errorf("counted %v s, and the last server alone used %v s: %v", total, used, err)
	}
}

func TestOnlyAProratedRoundCountsPartOfALateCall(t *testing.T) {
	servers, _ := startServers(t, 1)
	late := trial{elsewhere: func(int) (timed, error) {
		return func(time.Duration) (outcome, error) {
			did, err := parseTally("1 0.25 0 750000000 1000000000\n")
			return outcome{tallies: []*tally{&did}}, err
		}, nil
	}}
	for prorated, want := range map[bool]float64{false: 1, true: 1.25} {
		if s, err := (workload{prorated: prorated}).pass(servers, 0, late, time.Second, 0); err != nil || s.perSecond != want {
			t.Errorf("prorated %v: %v a second, %v", prorated, s.perSecond, err)
		}
	}
}

func TestWarmingUpGoesOnUntilTheJVMIsCalm(t *testing.T) {
	rate := func(perSecond float64) sample { return sample{perSecond: perSecond} }
	compiling := sample{perSecond: 100, compiling: time.Second / 2}
	for name, c := range map[string]struct {
		rounds []sample
		want   warmUp
	}{
		"level":            {[]sample{rate(100), rate(101), rate(99), rate(100)}, warmUp{3, true}},
		"a pause":          {[]sample{rate(50), rate(50), rate(100), rate(100), rate(100), rate(100)}, warmUp{5, true}},
		"still compiling":  {[]sample{compiling, compiling, compiling, rate(100), rate(100), rate(100)}, warmUp{5, true}},
		"rises to the cap": {[]sample{rate(1), rate(2), rate(3), rate(4)}, warmUp{4, false}},
		"does nothing":     {[]sample{{}, {}, {}}, warmUp{3, false}},
	} {
		got, err := warm(time.Duration(len(c.rounds))*time.Second, time.Second, func(i int) (sample, error) { return c.rounds[i], nil })
		if err != nil || got != c.want {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestTheProxyDelaysEveryRequest(t *testing.T) {
	const delay = 20 * time.Millisecond
	h := &harness{}
	defer h.close()
	rdb := plain(h, newDelayer(h, delay).listen(h, redistest.Start(t).Addr))
	for want := range int64(3) {
		start := time.Now()
		if got, err := rdb.Incr(t.Context(), "count").Result(); err != nil || got != want+1 || time.Since(start) < delay {
			t.Errorf("got %d after %v: %v", got, time.Since(start), err)
		}
	}
}
