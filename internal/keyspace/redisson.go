package keyspace

import "strings"

// RedissonChannel returns the channel on which Redisson announces that a lock is free. Like the lock, it has no prefix.
func RedissonChannel(name string) string { return besideRedissonLock("redisson_lock__channel:", name) }

// RedissonCounter returns the key in which Redisson's RFencedLock counts its tokens.
func RedissonCounter(name string) string { return besideRedissonLock("redisson_lock_token:", name) }

// besideRedissonLock lands in the slot of name, unless name has braces that make no hash tag.
func besideRedissonLock(start, name string) string {
	if strings.Contains(name, "{") {
		return start + name
	}
	return start + "{" + name + "}"
}
