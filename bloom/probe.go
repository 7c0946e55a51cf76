package bloom

import (
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch/internal/keyspace"
)

// These, and how a probe follows from a key, are part of the stored format.
const (
	// blockBytes, with the 4 bytes that Redis adds to a string, fills an allocation of 256.
	blockBytes = 252
	blockBits  = 8 * blockBytes
	maxHashes  = 16
	probeBytes = 4 + 2*maxHashes
)

// probe is where a key's bits are, in a shard of any layout. All are in one block, so a look-up reads one field.
// lua/batch.lua describes the bytes.
type probe [probeBytes]byte

// locate returns a key's shard and probe.
func locate(key string) (shard int, p probe, err error) {
	if err := checkLength("key", key, MaxKeyLength); err != nil {
		return 0, p, err
	}
	hash := xxh3.HashString128(key)
	binary.BigEndian.PutUint32(p[:], uint32(hash.Hi>>32))
	state := hash.Lo
	for at := 4; at < probeBytes; at += 2 {
		// The top of a 64-bit linear congruential generator. Stepping by a second hash, as is usual, has too few
		// patterns in a block this small to reach low rates.
		state = state*6364136223846793005 + 1442695040888963407
		bit := (state >> 32) * blockBits >> 32
		copy(p[at:], []byte{byte(bit/8 + 1), 1 << (bit % 8)})
	}
	return int(hash.Hi % keyspace.Shards), p, nil
}

// set sets the probe's bits in a shard's blocks.
func (p *probe) set(blocks []byte, l layout) {
	block := blocks[int(binary.BigEndian.Uint32(p[:])%uint32(l.blocks))*blockBytes:]
	for at := 4; at < 4+2*l.hashes; at += 2 {
		block[p[at]-1] |= p[at+1]
	}
}

func checkLength(what, text string, most int) error {
	if text == "" || len(text) > most {
		return fmt.Errorf("bloom: the %s has %d bytes; use 1 to %d", what, len(text), most)
	}
	return nil
}
