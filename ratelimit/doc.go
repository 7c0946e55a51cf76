// Package ratelimit limits how often something may happen for each key, across all processes that share a Redis.
//
// A [Limiter] decides on the server's clock, by [GCRA] or by a [StrictWindow]. While Redis is down or hangs, each process
// decides by itself on a share of the rate, unless [Config].FailClosed is set. [Limiter.Middleware] puts a limiter before
// an HTTP handler.
//
// What Redis forgets in a restart, a failover or an eviction is not recovered: those keys start with a full burst.
package ratelimit
