// Package lock is a distributed mutex on Redis.
//
// A [Hold] has a context that ends before anyone else can be granted the lock: through a crash, a cut network, a restart
// of Redis, a failover and eviction. It is renewed in the background until it is unlocked. Waiters are woken by push and
// served in turn.
//
// No lock can stop a process that was paused past its lease from acting when it wakes. Where that matters, send
// [Hold.Token] with each write, and have the store refuse a token below the highest it has seen.
//
// After Redis may have lost data, a fresh start included, no lock is granted for one [redlatch.Config.MaxLease].
package lock
