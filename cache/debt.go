package cache

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redlatch/redlatch/internal/script"
)

// debt is the invalidations that failed while Redis was unavailable. They are delivered when it is back, if this process
// lives that long. Past MaxKeys of them, the whole cache is cleared instead, which bounds their memory.
type debt struct {
	mu         sync.Mutex
	keys, tags map[string]bool
	all        bool
	paying     bool
	taken      int // the size of what is being paid
}

func (d *debt) size() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.taken + d.waiting()
}

func (d *debt) waiting() int {
	if d.all {
		return MaxKeys
	}
	return len(d.keys) + len(d.tags)
}

func (v *invalidator) owe(c change) {
	d := &v.debt
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys == nil {
		d.keys, d.tags = map[string]bool{}, map[string]bool{}
	}
	for _, key := range c.keys {
		d.keys[key] = true
	}
	for tags := c.tags; tags != ""; tags = tags[tagDigits:] {
		d.tags[tags[:tagDigits]] = true
	}
	if d.all = d.all || c.all || len(d.keys)+len(d.tags) > MaxKeys; d.all {
		d.keys, d.tags = nil, nil
	}
	if !d.paying {
		d.paying = v.life.start(v.pay)
	}
}

// take empties the debt. If it was empty, the payer stops.
func (d *debt) take() (c change, owed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c = change{slices.Collect(maps.Keys(d.keys)), strings.Join(slices.Collect(maps.Keys(d.tags)), ""), d.all}
	d.taken = d.waiting()
	d.paying = d.taken > 0
	d.keys, d.tags, d.all = nil, nil, false
	return c, d.paying
}

// pay leaves what it has taken counted if the client closes first.
func (v *invalidator) pay() {
	for {
		c, owed := v.debt.take()
		if !owed {
			return
		}
		_, err := v.apply(c)
		for ; script.Transient(err); _, err = v.apply(c) {
			if v.life.lingering.Err() != nil {
				return
			}
		}
		if err != nil {
			v.remote.client.Settings().Logger.Error("redlatch: invalidations that waited for Redis are lost", "error", err)
		}
	}
}
