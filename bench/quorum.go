package main

import (
	"context"

	"github.com/go-redsync/redsync/v4"

	"github.com/redlatch/redlatch/lock"
)

const quorumServers = 5

func quorumWorkloads(many, some, one, rivals locking) []workload {
	table := func(name string, l locking) workload {
		return l.briefTable("Quorum of 5, "+name, enter(byName(quorumSetups()), l.prepare))
	}
	distinct := func(l locking) string { return "distinct names, " + counted(l.callers(), "goroutine") }
	stalled := table("2 stalled, "+distinct(many), many)
	stalled.stalled, stalled.length = 2, fullRound
	stalled.prorated = false // a call that only the end of the stall lets through is no work done
	return []workload{
		table(distinct(many), many),
		table(distinct(some), some),
		table(distinct(one), one),
		table("one hot lock, "+rivals.rivals("goroutine"), rivals),
		stalled,
	}
}

// Unless it is told to fail fast, redsync waits for every server, also once it has a majority. It keeps its random retry
// delay in every set-up: with tunedRetry, rivals split the votes again and again.
func quorumSetups() []setup[withLock] {
	failFast := redsync.WithFailFast(true)
	return []setup[withLock]{
		{"redlatch NewQuorum", true, redlatchLock(newQuorum)},
		{"redsync", false, redsyncOn(goRedisPool(plain))},
		{"redsync, auto-pipelined", false, redsyncOn(goRedisPool(autoPipelined))},
		{"redsync, auto-pipelined, fail-fast", false, redsyncOn(goRedisPool(autoPipelined), failFast)},
		{"redsync, full duplex, fail-fast", false, redsyncOn(goRedisPool(fullDuplex), failFast)},
		{"redsync on rueidis, fail-fast", false, redsyncOn(rueidisPool, failFast)},
	}
}

func newQuorum(h *harness, addrs string) *lock.Locker {
	locks, err := lock.NewQuorum(context.Background(), onEach(h, addrs, newRedlatch), lock.Config{})
	h.check(err)
	return locks
}
