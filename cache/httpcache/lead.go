package httpcache

import (
	"net/http"
	"slices"
	"time"
)

// leader is the ResponseWriter of a request that has the turn.
type leader struct {
	holder
	read
	turn  *turn
	began time.Time

	// These are from before the handler ran, as it may change them.
	request, outer http.Header
	urlTag         string

	terms terms
}

// lead runs the handler, and ends the turn as soon as it is clear what comes of it.
func (q *read) lead(t *turn) {
	l := &leader{read: *q, turn: t, began: time.Now(), request: q.r.Header.Clone(), outer: q.w.Header().Clone(), urlTag: urlTag(targetOf(q.r))}
	l.holder = holder{ResponseWriter: q.w, steward: l, limit: int64(q.config.MaxBodyBytes)}
	// After a panic too, outer middleware finds what the handler had written.
	defer func() {
		_ = l.release()
		l.forgo()
		// httputil.ReverseProxy aborts after a failed write, which would break the connection under a sound 304.
		if l.refused {
			if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
				panic(cause)
			}
		}
	}()
	q.next.ServeHTTP(l, unconditional(q.r))
	l.begin()
	// A handler whose context has ended may have stopped anywhere.
	if !l.released && l.whole() && q.r.Context().Err() == nil && !marksPrivate(l.Header()) {
		l.finish()
	}
}

func (l *leader) holds(status int) (ok bool) {
	l.terms, ok = l.config.judge(l.identified, status, l.Header())
	return ok
}

func (l *leader) leaving() bool {
	l.forgo()
	return l.answerConditions()
}

// answerConditions does what the handler could not, since it was not shown them.
func (l *leader) answerConditions() (answered bool) {
	report(l.Header(), statusMiss)
	if !notModified(l.request, l.status, l.Header()) {
		return false
	}
	writeNotModified(l.w)
	return true
}

// forgo ends the turn without a response. If the client has gone, that says nothing about the URL, and another request leads.
func (l *leader) forgo() {
	switch {
	case l.turn.over:
	case l.r.Context().Err() != nil:
		l.turn.end(vacant)
	default:
		l.turn.end(l.makePass(l.began))
	}
}

// finish stores a whole response and sends it. The body goes last, so that a slow client keeps nobody waiting.
func (l *leader) finish() {
	l.restoreHeader()
	l.completeHeader()
	e, encoded := l.entry(), len(lines(l.Header(), "Content-Encoding")) > 0
	l.released = true
	answered := l.answerConditions()
	if !answered {
		l.w.WriteHeader(l.status)
	}
	// The header is read again, because session middleware adds to it from inside WriteHeader.
	if marksPrivate(l.Header()) {
		l.forgo()
	} else {
		l.passes.drop(l.key)
	}
	if e.vary = varyOf(l.Header()); encoded && !slices.Contains(e.vary, "Accept-Encoding") {
		e.vary = append(e.vary, "Accept-Encoding") // whoever compressed it has forgotten to say so
	}
	e.variant = variantOf(l.request, e.vary)
	l.turn.end(e)
	if !answered && len(l.body) > 0 {
		_, _ = l.w.Write(l.body) // it fails only if the client has gone
	}
}

// completeHeader adds what must be the same in every copy of the response.
func (l *leader) completeHeader() {
	h := l.Header()
	lacks := func(name string) bool {
		_, suppressed := h[name]
		return !suppressed && len(lines(h, name)) == 0
	}
	if lacks("Date") {
		h.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	if lacks("Content-Type") && lacks("Content-Encoding") && len(l.body) > 0 {
		h.Set("Content-Type", http.DetectContentType(l.body))
	}
	if lacks("Etag") && l.status == http.StatusOK {
		h.Set("Etag", etagOf(h, l.body))
	}
}

// entry returns the response, as yet without what it varies on.
func (l *leader) entry() *entry {
	t := l.terms
	return &entry{
		kind: kindResponse, keepFor: min(t.lifetime-t.age, l.config.MaxTTL), tags: append(t.tags, l.urlTag), identified: t.shared,
		born: l.clock.now() - instant(t.age), lifetime: t.lifetime,
		status: l.status, fields: changes(l.outer, l.Header()), body: slices.Clone(l.body), // without the spare capacity
	}
}
