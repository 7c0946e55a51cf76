package cache

import (
	"encoding/hex"
	"strconv"

	"github.com/zeebo/xxh3"
)

// entry is a value as Redis holds it. Times are microseconds on the server's clock, in 16 digits.
//
//	1 <generation> <when its load began> <expiry> <origin> <packing> <'0' + number of tags> <hashes of tags> <payload>
type entry string

const (
	timeDigits, tagDigits = 16, 16

	generationAt = 1
	beganAt      = generationAt + timeDigits
	expiryAt     = beganAt + timeDigits
	originAt     = expiryAt + timeDigits
	packingAt    = originAt + 1
	tagCountAt   = packingAt + 1
	tagsAt       = tagCountAt + 1
)

// origin is how an entry came about.
type origin byte

const (
	originLoad   origin = 'l'
	originSet    origin = 's'
	originAbsent origin = 'n'
)

// packing is how an entry's payload is compressed.
type packing byte

const (
	packingNone packing = 'r'
	packingS2   packing = 'z'
)

// newEntry returns the entry for a load or a Set that got its lease at a moment.
func newEntry(at *moment, expiry int64, o origin, b *body) entry {
	var buffer [tagsAt]byte
	head := append(append(append(buffer[:0], '1'), at.generation...), at.clock...)
	head = append(appendTime(head, expiry), byte(o), byte(b.packing), '0'+byte(len(b.tags)/tagDigits))
	return entry(string(head) + b.tags + string(b.packed))
}

// belongsTo reports whether e has a whole head, and is of the given generation. The other methods need that.
func (e entry) belongsTo(generation string) bool {
	return len(e) >= tagsAt && e[0] == '1' && string(e[generationAt:beganAt]) == generation &&
		e[tagCountAt] >= '0' && len(e) >= e.payloadAt()
}

func (e entry) payloadAt() int   { return tagsAt + int(e[tagCountAt]-'0')*tagDigits }
func (e entry) began() string    { return string(e[beganAt:expiryAt]) }
func (e entry) expiry() int64    { return parseTime(string(e[expiryAt:originAt])) }
func (e entry) origin() origin   { return origin(e[originAt]) }
func (e entry) packing() packing { return packing(e[packingAt]) }
func (e entry) tags() string     { return string(e[tagsAt:e.payloadAt()]) }
func (e entry) payload() string  { return string(e[e.payloadAt():]) }

// hashTags returns tags in the form in which they are stored and announced. Two that share a hash cost loads, no more.
func hashTags(tags []string) string {
	hashes := make([]byte, 0, len(tags)*tagDigits)
	for _, tag := range tags {
		sum := xxh3.HashString128(tag).Bytes()
		hashes = hex.AppendEncode(hashes, sum[:tagDigits/2])
	}
	return string(hashes)
}

// appendTime writes a time, or another number below 10^16, in 16 digits.
func appendTime(dst []byte, micros int64) []byte {
	var digits [timeDigits + 1]byte
	return append(dst, strconv.AppendInt(digits[:0], 1e16+micros, 10)[1:]...)
}

func formatTime(micros int64) string { return string(appendTime(make([]byte, 0, timeDigits), micros)) }

// parseTime returns 0, which is long past, for a damaged time.
func parseTime(text string) int64 {
	micros, err := strconv.ParseInt(text, 10, 64)
	if err != nil || micros < 0 {
		return 0
	}
	return micros
}

// formatMillis rounds a time up to what Redis takes as an expiry.
func formatMillis(micros int64) string { return strconv.FormatInt(micros/1000+1, 10) }
