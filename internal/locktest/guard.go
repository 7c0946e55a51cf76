package locktest

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/redlatch/redlatch/lock"
)

// Share is how much of a name a hold has. The zero value is all of it.
type Share struct {
	Read            bool
	Weight, Permits int64
}

// Guard checks the grants of one name. It is safe for concurrent use.
type Guard struct {
	mu     sync.Mutex
	live   []entrant
	tokens map[Share]int64 // the highest so far
}

type entrant struct {
	Share
	ended func() bool
}

// Enter fails if h conflicts with holds that are still live, or if its token is not above those of all earlier holds that
// it conflicts with. A hold that was lost on its way here is ignored.
func (g *Guard) Enter(h *lock.Hold, share Share) error { return g.enter(h, share, h.Token()-1) }

// Stay is Enter for a hold that goes on from an ended one with the same token, as after a downgrade.
func (g *Guard) Stay(h *lock.Hold, share Share) error { return g.enter(h, share, h.Token()) }

func (g *Guard) enter(h *lock.Hold, share Share, highestEarlier int64) error {
	defer runtime.Gosched()
	g.mu.Lock()
	defer g.mu.Unlock()
	ended := Watch(h)
	if ended() {
		return nil
	}
	g.live = slices.DeleteFunc(g.live, func(e entrant) bool { return e.ended() })
	taken := share.Weight
	for _, other := range g.live {
		if taken += other.Weight; share.excludes(other.Share) || taken > share.Permits {
			return fmt.Errorf("%q: a hold with %+v is live beside %d others, one with %+v", h.Name(), share, len(g.live), other.Share)
		}
	}
	for earlier, token := range g.tokens {
		if share.excludes(earlier) && token > highestEarlier {
			return fmt.Errorf("%q: token %d for %+v is not above the earlier %d for %+v", h.Name(), h.Token(), share, token, earlier)
		}
	}
	if g.tokens == nil {
		g.tokens = map[Share]int64{}
	}
	g.live, g.tokens[share] = append(g.live, entrant{share, ended}), max(g.tokens[share], h.Token())
	return nil
}

func (s Share) excludes(other Share) bool {
	if s.Read && other.Read {
		return false
	}
	return s.Permits == 0 || s.Permits != other.Permits || s.Weight+other.Weight > s.Permits
}
