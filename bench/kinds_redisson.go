package main

import (
	"runtime"
	"time"

	"github.com/redlatch/redlatch/lock"
)

// redissonSetup is a way to configure and call Redisson. The zero value is its default, with a thread for each caller.
type redissonSetup struct {
	async              bool // callers are chains of futures
	pool, nettyThreads int
	lease              time.Duration // never renewed, which spares the watchdog's work
}

// redissonLock is a kind that java/RedissonBench.java knows.
type redissonLock struct {
	kind      string
	lease     time.Duration // of the tuned set-up
	tunedOnly bool
}

var (
	rLock              = redissonLock{kind: "RLock", lease: lock.DefaultLease}
	fairLock           = redissonLock{kind: "FairLock", lease: lock.DefaultLease}
	readWriteLock      = redissonLock{kind: "RReadWriteLock", lease: lock.DefaultLease}
	multiLock          = redissonLock{kind: "MultiLock"} // a lease would cost it a further request for each name
	fasterMultiLock    = redissonLock{kind: "FasterMultiLock", lease: lock.DefaultLease, tunedOnly: true}
	expirableSemaphore = redissonLock{kind: "RPermitExpirableSemaphore"}
	plainSemaphore     = redissonLock{kind: "RSemaphore"}
)

// defaultPool is the most connections that a Redisson client opens, unless it is told otherwise.
const defaultPool = 64

// tuned is the fastest set-up found: the asynchronous API, event loops that leave cores for the server, and a connection for
// each caller, as Redisson sends one request at a time on each. checkLockSyncedSlaves costs nothing on a single server.
func (r redissonLock) tuned(l locking) redissonSetup {
	setup := redissonSetup{async: true, nettyThreads: max(runtime.NumCPU()/2, 1), lease: r.lease}
	if l.goroutines > defaultPool {
		setup.pool = l.goroutines
	}
	return setup
}

func (r redissonLock) name() string { return "Redisson " + r.kind }

func (r redissonLock) contenders(java *jvm, l locking) []contender {
	in := func(name string, setup redissonSetup) contender {
		return contender{name: name, jit: true, prepare: func(on stage) (trial, error) {
			return trial{elsewhere: func(pass int) (timed, error) { return java.ready(r.kind, setup, on.addr, l, pass) }}, nil
		}}
	}
	tuned := in(r.name()+", tuned", r.tuned(l))
	if r.tunedOnly {
		return []contender{tuned}
	}
	return []contender{in(r.name(), redissonSetup{}), tuned}
}
