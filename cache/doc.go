// Package cache is a read-through cache with two tiers, memory and Redis, that shields a database and is never stale.
//
//   - However many processes miss a key at once, one loader runs.
//   - A Get that starts after Invalidate has returned nil never returns the older value, in any process, also after Redis
//     restarts or fails over.
//   - What one caller does to a returned value never shows in another's.
//   - With Redis down or cold, or under a flood of absent keys, reads go on and the database sees a capped load.
//
// docs/cache.md has the limits of these promises.
package cache
