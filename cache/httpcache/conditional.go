package httpcache

import (
	"net/http"
	"strings"
)

// notModified reports whether a request's conditions say that its client has the response already (RFC 9110, 13.2.2).
func notModified(request http.Header, status int, response http.Header) bool {
	if status < 200 || status > 299 {
		return false
	}
	if list := request["If-None-Match"]; len(list) > 0 {
		current := strings.TrimPrefix(firstLine(response, "Etag"), "W/")
		for tag := range members(list) {
			if tag == "*" || current != "" && strings.TrimPrefix(tag, "W/") == current {
				return true
			}
		}
		return false
	}
	dates := request["If-Modified-Since"]
	if len(dates) != 1 {
		return false
	}
	since, err := http.ParseTime(dates[0])
	if err != nil {
		return false
	}
	modified, err := http.ParseTime(firstLine(response, "Last-Modified"))
	return err == nil && !modified.After(since)
}

func writeNotModified(w http.ResponseWriter) {
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Language"} {
		delete(w.Header(), name)
	}
	w.WriteHeader(http.StatusNotModified)
}

// unconditional returns a request that the handler will answer in full. It is r itself where that will do, so that outer
// middleware sees the Pattern which a ServeMux gives it.
func unconditional(r *http.Request) *http.Request {
	if r.Header["If-None-Match"] == nil && r.Header["If-Modified-Since"] == nil {
		return r
	}
	r = r.Clone(r.Context())
	r.Header.Del("If-None-Match")
	r.Header.Del("If-Modified-Since")
	return r
}

// etagOf makes a strong validator, which is the same in every process.
func etagOf(h http.Header, body []byte) string {
	return `"` + material(nil).text(firstLine(h, "Content-Type")).text(material(body).digest().String()).digest().String() + `"`
}
