package httpcache

import (
	"errors"
	"net/http"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
)

// maxDetours bounds the look-ups for a handler whose Vary keeps changing.
const maxDetours = 6

// read is a GET or HEAD request on its way through the cache.
type read struct {
	*Cache
	w    http.ResponseWriter
	r    *http.Request
	next http.Handler

	identified bool // it has credentials
	asked      directives
	key        string
	// giveUp is when it stops waiting for others; zero until it first waits.
	giveUp time.Time
}

func (c *Cache) serveRead(w http.ResponseWriter, r *http.Request, next http.Handler) {
	q := read{Cache: c, w: w, r: r, next: next, identified: c.config.identifies(r), asked: parseDirectives(r.Header["Cache-Control"])}
	if forbidsSharing(w.Header()) || q.bypasses() {
		q.forward(statusBypass)
		return
	}
	if setsCookie(w.Header()) { // outer middleware has begun a session
		q.identified = true
	}
	q.key = firstKey(r, w.Header())
	q.serve()
}

// bypasses reports whether the answer may depend on more than a key covers. If-Match and If-Unmodified-Since are for the
// origin alone (RFC 9111, 4.3.2).
func (q *read) bypasses() bool {
	h := q.r.Header
	return q.r.ContentLength != 0 || h["Upgrade"] != nil || h["If-Match"] != nil || h["If-Unmodified-Since"] != nil ||
		q.config.Bypass != nil && q.config.Bypass(q.r)
}

func (q *read) serve() {
	mayReload := q.config.AllowReload
	for detours := 0; detours <= maxDetours; {
		status := statusHit
		e, err := q.peek()
		if e == nil {
			// One that has waited and then ended goes on, to be abandoned.
			if ended := !q.giveUp.IsZero() && q.r.Context().Err() != nil; !ended && (!q.mayLead() || !isMiss(err)) {
				break
			}
			var t *turn
			switch e, t = q.await(); {
			case q.r.Context().Err() != nil:
				q.abandon(t)
				return
			case t != nil:
				q.lead(t)
				return
			case e == nil:
				q.pass(true)
				return
			case e.kind == kindVacant:
				continue
			}
			status = statusCollapsed
		}
		switch next := e.detour(q.key, q.r.Header, q.identified); {
		case next != "":
			q.key, detours = next, detours+1
		case e.kind == kindPass:
			q.pass(false)
			return
		case !mayReload || status == statusCollapsed || q.accepts(e):
			q.replay(q.w, q.r, e, status)
			return
		case q.mayLead() && q.invalidate(q.r.Context(), urlTag(targetOf(q.r))):
			// What is stored from now on is newer than the request.
			q.key, mayReload = firstKey(q.r, q.w.Header()), false
		default:
			q.forward(statusMiss)
			return
		}
	}
	q.forward(statusMiss)
}

func (q *read) peek() (*entry, error) {
	e, err := q.store.Peek(q.r.Context(), q.key)
	if err != nil && isMiss(err) {
		e = q.passes.get(q.key)
	}
	return e, err
}

func isMiss(err error) bool {
	return errors.Is(err, cache.ErrNotCached) || errors.Is(err, redlatch.ErrUnavailable)
}

// abandon ends a request whose context has ended while it waited, and its turn if it has one. After a deadline the client is
// still there, and must not get an empty 200.
func (q *read) abandon(t *turn) {
	if t != nil {
		t.end(vacant)
	}
	report(q.w.Header(), statusMiss)
	http.Error(q.w, "The request ended while it waited for the response.", http.StatusServiceUnavailable)
}

// accepts reports whether a stored response is as fresh as the request asks.
func (q *read) accepts(e *entry) bool {
	asked, age := q.asked, q.ageOf(e)
	if q.r.Header["Cache-Control"] == nil {
		asked = parseDirectives(q.r.Header["Pragma"])
	}
	return !asked.noCache && (asked.maxAge == absent || age < asked.maxAge) && e.lifetime-age >= asked.minFresh
}

// mayLead reports whether the handler's answer to this request could be stored. A request for a range does not fetch the
// whole, which may be huge.
func (q *read) mayLead() bool {
	return q.r.Method == http.MethodGet && q.r.Header["Range"] == nil && !q.asked.noStore && !q.asked.onlyIfCached &&
		!setsCookie(q.w.Header()) && !q.nested()
}

// nested reports whether the request has been through this cache already, and so could wait for itself.
func (q *read) nested() bool {
	for w := q.w; ; {
		if l, ok := w.(*leader); ok && l.Cache == q.Cache {
			return true
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
}

// forward leaves the request to the handler.
func (q *read) forward(status string) {
	if q.asked.onlyIfCached {
		report(q.w.Header(), statusNotCached)
		http.Error(q.w, "The response is not cached.", http.StatusGatewayTimeout)
		return
	}
	report(q.w.Header(), status)
	q.next.ServeHTTP(q.w, q.r)
}
