package bloom

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// Status is the state of a filter in Redis. It needs a Rebuild if it is not Ready, or if Fill is above 1.
type Status struct {
	// Ready is false if some or all keys get "maybe" whatever the bits say: the filter was never built, or Redis may have
	// lost part of it.
	Ready bool
	// Rebuilding says that some client is running Rebuild.
	Rebuilding bool

	// Built is when the filter was built, on the server's clock. It is zero, as the rest is, if nothing is stored.
	Built time.Time
	// Config is what the filter was built with.
	Config Config
	// Fill is the number of distinct keys as a share of Config.Capacity, estimated from a sample of the bits.
	Fill float64
}

// Status reads the filter's state. Where a rebuild has replaced only some shards, Built and Config are the older ones.
func (f *Filter) Status(ctx context.Context) (Status, error) {
	var shards [keyspace.Shards]Status
	err := f.store.visit(ctx, errand{
		shards: allShards,
		call:   func(shard int) *script.Call { return f.store.call(statusScript, shard, 0) },
		outcome: func(shard int, r row) (again bool, err error) {
			shards[shard], err = parseStatus(r)
			return false, err
		},
	})
	if err != nil {
		return Status{}, err
	}
	whole := Status{Ready: true}
	for _, s := range shards {
		whole.Ready, whole.Rebuilding = whole.Ready && s.Ready, whole.Rebuilding || s.Rebuilding
		whole.Fill += s.Fill
		if !s.Built.IsZero() && (whole.Built.IsZero() || s.Built.Before(whole.Built)) {
			whole.Built, whole.Config = s.Built, s.Config
		}
	}
	return whole, nil
}

// parseStatus reads the result of status.lua. Fill counts only this shard's keys.
func parseStatus(r row) (Status, error) {
	s := Status{Ready: r.ready, Rebuilding: strings.HasPrefix(r.result, "true")}
	head, sample, built := strings.Cut(r.result, "\n")
	if !built {
		return s, nil
	}
	var l layout
	var stamp int64
	var skipped string
	if _, err := fmt.Sscan(head, &skipped, &stamp, &skipped, &l.blocks, &l.hashes, &skipped, &l.Capacity, &l.FalsePositiveRate); err != nil {
		return s, errForeign
	}
	s.Built, s.Config, s.Fill = time.UnixMicro(stamp), l.Config, l.estimateKeys(sample)/float64(l.Capacity)
	return s, nil
}

// estimateKeys returns how many keys a shard has if all its blocks are as full as those in sample.
func (l layout) estimateKeys(sample string) float64 {
	if sample == "" {
		return 0
	}
	unset := 0
	for i := range len(sample) {
		unset += bits.OnesCount8(^sample[i])
	}
	share := float64(max(unset, 1)) / float64(8*len(sample))
	return math.Log(1/share) * blockBits * float64(l.blocks) / float64(l.hashes)
}
