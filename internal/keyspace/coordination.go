package keyspace

import (
	"strconv"
	"strings"
	"sync"
)

// slots is the number of slots in a Cluster.
const slots = 16384

// Latch returns the hash of a countdown latch.
func (s Space) Latch(name string) string {
	return string(s) + ":{" + tags[ShardOf(name)] + "}:latch:" + name
}

// Changes returns the channel that says which latch or election has changed.
func (s Space) Changes() string { return string(s) + ":changes" }

// Fence returns the fence of a user's key, which lies in the same slot. The key itself would not do as a hash tag, because
// it may hold a brace.
func (s Space) Fence(key string) string {
	return string(s) + ":{" + strconv.Itoa(int(slotTags()[slotOf(key)])) + "}:fence:" + key
}

// slotTags has, for each slot, the smallest positive number whose decimal form falls in it.
var slotTags = sync.OnceValue(func() *[slots]int32 {
	var numbers [slots]int32
	for n, missing := int32(1), slots; missing > 0; n++ {
		if slot := slotOf(strconv.Itoa(int(n))); numbers[slot] == 0 {
			numbers[slot] = n
			missing--
		}
	}
	return &numbers
})

// slotOf is CLUSTER KEYSLOT, which go-redis does not export: the CRC-16/XMODEM of the hash tag, or else of the whole key.
func slotOf(key string) uint16 {
	_, afterBrace, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(afterBrace, "}"); closed && tag != "" {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ 0x1021*(crc>>15)
		}
	}
	return crc % slots
}
