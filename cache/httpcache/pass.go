package httpcache

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

// A pass lasts longer by passFactor times what the handler took, so that requests for a slow, uncacheable URL wait for each
// other during at most a twentieth of the time.
const passFactor = 20

// passer is the ResponseWriter of a request that has found a pass. It holds nothing back.
type passer struct {
	holder
	config   *Config
	who      credentials
	storable bool
}

func (p *passer) holds(status int) bool {
	_, p.storable = p.config.judge(p.who, status, p.Header())
	return false
}

func (p *passer) leaving() bool {
	report(p.Header(), statusBypass)
	return false
}

// pass runs the handler, and removes the pass if the response could have been stored after all.
func (q *read) pass() {
	if !q.mayLead() {
		q.forward(statusBypass)
		return
	}
	p := &passer{config: &q.config, who: q.who}
	p.holder = holder{ResponseWriter: q.w, steward: p, limit: int64(q.config.MaxBodyBytes)}
	q.next.ServeHTTP(p, q.r)
	p.begin()
	if !p.storable || !p.whole() || marksPrivate(p.Header()) {
		return
	}
	q.passes.drop(q.key)
	if e, err := q.store.Peek(q.r.Context(), q.key); err == nil && e.kind == kindPass {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = q.store.Invalidate(ended, q.key) // it goes on in the background, and at worst the pass runs out
	}
}

// passes remembers some of the passes that this process has made, for when Redis is down and the cache keeps nothing.
type passes [1024]atomic.Pointer[recentPass]

type recentPass struct {
	key   string
	entry *entry
	until time.Time
}

func (p *passes) slot(key string) *atomic.Pointer[recentPass] {
	return &p[xxh3.HashString(key)%uint64(len(p))]
}

func (p *passes) put(key string, e *entry) {
	p.slot(key).Store(&recentPass{key, e, time.Now().Add(e.keepFor)})
}

func (p *passes) drop(key string) { p.slot(key).Store(nil) }

func (p *passes) get(key string) *entry {
	if recent := p.slot(key).Load(); recent != nil && recent.key == key && time.Now().Before(recent.until) {
		return recent.entry
	}
	return nil
}
