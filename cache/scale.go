package cache

import (
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/batch"
)

const (
	// bytesPerWeight makes a full batch about a megabyte.
	bytesPerWeight = 4096
	// firstReads is how many entries are read at once while their size is unknown.
	firstReads = 8
)

// weightOf returns what an entry costs Redis to read or store. It needs a whole head.
func weightOf(e entry) int { return 1 + len(e)/bytesPerWeight + max(int(e[tagCountAt])-'0', 0) }

// scale guesses the weight of an entry before it is read, so that a batch of large ones does not hold Redis up.
type scale struct{ mean atomic.Int32 } // of the entries read last; zero before the first reply

func (s *scale) known() bool { return s.mean.Load() != 0 }

func (s *scale) guess() int {
	if mean := s.mean.Load(); mean != 0 {
		return int(mean)
	}
	return batch.MaxWeight / firstReads
}

// note takes the number of entries in a reply, and their weight together.
func (s *scale) note(entries, weight int) {
	if entries > 0 {
		s.mean.Store(int32(weight / entries))
	} else {
		s.mean.CompareAndSwap(0, 1)
	}
}
