package httpcache

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

// A pass lasts longer by passFactor times what the handler took, so that requests for a slow, uncacheable URL wait for each
// other during at most a twentieth of the time.
const passFactor = 20

// makePass returns a pass for a handler that began at the given time, and remembers it in this process.
func (q *read) makePass(began time.Time) *entry {
	e := &entry{kind: kindPass, identified: q.identified, keepFor: q.config.PassFor + passFactor*time.Since(began)}
	q.passes.put(q.key, e)
	return e
}

// passer is the ResponseWriter of a request that has found a pass, or has waited in vain. It holds nothing back.
type passer struct {
	holder
	read
	began    time.Time
	overdue  bool // it has waited in vain
	storable bool
}

func (p *passer) holds(status int) bool {
	if _, p.storable = p.config.judge(p.identified, status, p.Header()); !p.storable {
		p.spareOthers()
	}
	return false
}

func (p *passer) leaving() bool {
	if p.overdue {
		report(p.Header(), statusMiss)
	} else {
		report(p.Header(), statusBypass)
	}
	return false
}

// spareOthers makes the pass that the leader has not, and as a long poll may never make. A 304 says nothing about the URL,
// and nor does the response to a client that has gone.
func (p *passer) spareOthers() {
	if p.overdue && p.status != http.StatusNotModified && p.r.Context().Err() == nil {
		p.makePass(p.began)
	}
}

// pass runs the handler, and removes the pass if the response could have been stored after all.
func (q *read) pass(overdue bool) {
	if !q.mayLead() {
		q.forward(statusBypass)
		return
	}
	p := &passer{read: *q, began: time.Now(), overdue: overdue}
	p.holder = holder{ResponseWriter: q.w, steward: p, limit: int64(q.config.MaxBodyBytes)}
	q.next.ServeHTTP(p, q.r)
	p.begin()
	if !p.storable || !p.whole() || marksPrivate(p.Header()) || q.r.Context().Err() != nil {
		p.spareOthers()
		return
	}
	q.passes.drop(q.key)
	if e, err := q.store.Peek(q.r.Context(), q.key); err == nil && e.kind == kindPass {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = q.store.Invalidate(ended, q.key) // it goes on in the background, and at worst the pass runs out
	}
}

// passes remembers some of the passes that this process has made, for when the cache does not keep them: Redis is down or
// full, or another request has the turn.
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

func (p *passes) drop(key string) {
	if p.get(key) != nil {
		p.slot(key).Store(nil)
	}
}

func (p *passes) clear() {
	for i := range p {
		p[i].Store(nil)
	}
}

func (p *passes) get(key string) *entry {
	if recent := p.slot(key).Load(); recent != nil && recent.key == key && time.Now().Before(recent.until) {
		return recent.entry
	}
	return nil
}
