package bloom

import (
	"cmp"
	"fmt"
	"math"

	"github.com/redlatch/redlatch/internal/keyspace"
)

// The values that a zero Config stands for.
const (
	DefaultCapacity          = 1_000_000
	DefaultFalsePositiveRate = 0.01
)

const (
	lowestRate, highestRate = 1e-9, 0.5
	// maxBlocks keeps a shard small enough to move or delete in one go.
	maxBlocks = 1 << 16
	// headroom aims below the configured rate, so that chance does not put half of all filters above it.
	headroom = 0.9
)

// Config sizes the filter that Rebuild makes. All other calls follow the settings that are stored with the bits.
// The zero value is ready to use.
type Config struct {
	// Capacity is the number of keys up to which FalsePositiveRate holds. More keys raise the rate, and do no other harm.
	// The bits may take up to 252 MiB, which is 213 million keys at a rate of 0.01. The default is one million.
	Capacity int64

	// FalsePositiveRate is the share of absent keys that get "maybe", from 1e-9 to 0.5. The default is 0.01.
	FalsePositiveRate float64
}

// layout is the shape of each shard of a filter.
type layout struct {
	Config
	blocks int
	hashes int // the bits that a key sets
}

func (c Config) layout() (layout, error) {
	l := layout{Config: Config{cmp.Or(c.Capacity, DefaultCapacity), cmp.Or(c.FalsePositiveRate, DefaultFalsePositiveRate)}}
	rate := l.FalsePositiveRate
	if math.IsNaN(rate) || rate < lowestRate || rate > highestRate {
		return l, fmt.Errorf("bloom: Config.FalsePositiveRate is %v; use %v to %v", rate, lowestRate, highestRate)
	}
	l.hashes = min(int(math.Round(-math.Log2(rate))), maxHashes)
	keysPerBlock := keyspace.Shards * highestLoad(l.hashes, rate*headroom) // for one more block in every shard
	if most := int64(keysPerBlock * maxBlocks); l.Capacity < 0 || l.Capacity > most {
		return l, fmt.Errorf("bloom: Config.Capacity is %d; at a rate of %v use 1 to %d, or split the keys over several filters",
			l.Capacity, rate, most)
	}
	l.blocks = int(math.Ceil(float64(l.Capacity) / keysPerBlock))
	return l, nil
}

// highestLoad returns the mean number of keys in a block at which false positives reach rate.
func highestLoad(hashes int, rate float64) float64 {
	low, high := 0.0, float64(blockBits)
	for range 24 {
		if load := (low + high) / 2; falsePositives(hashes, load) <= rate {
			low = load
		} else {
			high = load
		}
	}
	return low
}

// falsePositives returns the rate for a mean number of keys in a block. Keys fall into blocks by Poisson's law, and the
// fuller blocks cost more than the emptier ones save, so the textbook formula would come out too low.
func falsePositives(hashes int, load float64) (rate float64) {
	k, reach := float64(hashes), 8*math.Sqrt(load)+16
	for count := max(int(load-reach), 1); count < int(load+reach); count++ {
		keys := float64(count)
		logFactorial, _ := math.Lgamma(keys + 1)
		share := math.Exp(keys*math.Log(load) - load - logFactorial)
		rate += share * math.Pow(1-math.Pow(1-1.0/blockBits, keys*k), k)
	}
	return rate
}
