// Package lock is distributed locks on Redis: exclusive, read-write, fair, re-entrant and timed, several at once, semaphores,
// and locks on a quorum of servers. It also has a countdown latch, leader election and fenced writes.
//
// Every kind gives a [Hold], whose context ends before anyone else can be granted the lock: through a crash, a cut network, a
// restart of Redis, a failover and eviction. It is renewed in the background until it is unlocked. Waiters are woken by push
// and served in turn.
//
// No lock can stop a process that was paused past its lease from acting when it wakes. Where that matters, send
// [Hold.Token] with each write, and have the store refuse a token below the highest it has seen, as a [Fence] does.
//
// After Redis may have lost data, a fresh start included, no lock is granted for one [redlatch.Config.MaxLease].
package lock
