package bloom

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/keyspace"
)

// Clients that disagree on where a key's bits are would report each other's keys absent.
func TestKeysStayWhereTheyAre(t *testing.T) {
	t.Parallel()
	shard, p, err := locate("user:42")
	expect.Nil(t, err)
	expect.Equal(t, "key", keyspace.Space("shop").Bloom("a:b")[shard], "shop:{acz}:bloom:a%3Ab")
	expect.Equal(t, "probe", fmt.Sprintf("%x", p[:]), "8763cfe7160297010c4030100a204e80d340b6082004d44058108540a020770294803d08")
}

// Low rates take too many look-ups to measure through Redis. A key's chance is its block's share of set bits, to the power
// of the hashes, which gives the rate from the bits alone.
func TestLowRatesHoldAtCapacity(t *testing.T) {
	t.Parallel()
	for _, rate := range []float64{1e-4, 1e-6, 1e-9} {
		l := expect.Must(Config{Capacity: 200_000, FalsePositiveRate: rate}.layout())
		size := l.blocks * blockBytes
		blocks := make([]byte, keyspace.Shards*size)
		for i := range l.Capacity {
			shard, p, _ := locate(strconv.FormatInt(i, 10))
			p.set(blocks[shard*size:], l)
		}
		sum := 0.0
		for block := range slices.Chunk(blocks, blockBytes) {
			set := 0
			for _, b := range block {
				set += bits.OnesCount8(b)
			}
			sum += math.Pow(float64(set)/blockBits, float64(l.hashes))
		}
		if got := sum / float64(keyspace.Shards*l.blocks); got > rate || got < rate/2 {
			t.Errorf("the rate is %v, want %v", got, rate)
		}
	}
}
