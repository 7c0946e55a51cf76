package httpcache

import (
	"bytes"
	"net/http"
	"strconv"
	"time"
)

func (c *Cache) ageOf(e *entry) time.Duration {
	return min(max(time.Duration(c.clock.now()-e.born), 0), e.lifetime)
}

// replay answers a request with a stored response.
func (c *Cache) replay(w http.ResponseWriter, r *http.Request, e *entry, status string) {
	h := w.Header()
	e.writeFields(h, c.ageOf(e), status)
	switch {
	case notModified(r.Header, e.status, h):
		writeNotModified(w)
	case r.Method == http.MethodHead:
		if e.status != http.StatusNoContent && h["Content-Encoding"] == nil {
			h.Set("Content-Length", strconv.Itoa(len(e.body)))
		}
		w.WriteHeader(e.status)
	case e.status == http.StatusOK && r.Header["Range"] != nil:
		modified, _ := http.ParseTime(firstLine(h, "Last-Modified"))
		http.ServeContent(w, r, "", modified, bytes.NewReader(e.body))
	default:
		w.WriteHeader(e.status)
		if len(e.body) > 0 {
			_, _ = w.Write(e.body) // it fails only if the client has gone
		}
	}
}

// writeFields copies the values, because outer middleware may change them in place, and does so in one allocation.
func (e *entry) writeFields(h http.Header, age time.Duration, status string) {
	count := 2
	for i := range e.fields {
		count += len(e.fields[i].values)
	}
	room := make([]string, 0, count)
	put := func(name string, how action, values ...string) {
		if how == actionAdd && len(h[name]) > 0 {
			h[name] = append(h[name], values...)
			return
		}
		room = append(room, values...)
		h[name] = room[len(room)-len(values) : len(room) : len(room)]
	}
	for _, f := range e.fields {
		if f.action == actionDelete {
			delete(h, f.name)
		} else {
			put(f.name, f.action, f.values...)
		}
	}
	put("Age", actionSet, strconv.FormatInt(int64(age/time.Second), 10))
	put("Cache-Status", actionAdd, status)
}
