// Package redlatch connects services that share data through Redis. A [Client] is the connection and the key prefix;
// the features are packages that take one: [github.com/redlatch/redlatch/lock],
// [github.com/redlatch/redlatch/cache], [github.com/redlatch/redlatch/bloom],
// [github.com/redlatch/redlatch/stock], [github.com/redlatch/redlatch/queue] and
// [github.com/redlatch/redlatch/ratelimit].
//
// It works with Redis 7.0 or later and Valkey: standalone, behind Sentinel, or as a Cluster. Package
// [github.com/redlatch/redlatch/embedded] runs a server inside the process, for demos and tests.
package redlatch
