package httpcache

import (
	"net/http"
	"slices"
	"time"

	"github.com/redlatch/redlatch/cache"
)

// largestHeader bounds the header of a stored response.
const largestHeader = 64 << 10

// identifies reports whether a request says who its user is.
func (c *Config) identifies(r *http.Request) bool {
	return slices.ContainsFunc(c.CredentialHeaders, func(name string) bool { return len(r.Header[name]) > 0 }) ||
		r.TLS != nil && len(r.TLS.PeerCertificates) > 0
}

// terms are those on which a response may be reused.
type terms struct {
	// shared says that requests with credentials may give and get the response.
	shared        bool
	lifetime, age time.Duration
	tags          []string
}

// judge decides by its status and header whether a response to a request with or without credentials may be stored.
func (c *Config) judge(identified bool, status int, h http.Header) (t terms, ok bool) {
	if marksPrivate(h) || len(lines(h, "Trailer")) > 0 || len(lines(h, "Content-Range")) > 0 || sizeOf(h) > largestHeader {
		return t, false
	}
	d := parseDirectives(lines(h, "Cache-Control"))
	// RFC 9111 lets must-revalidate do for Authorization, but handlers put that on personal responses.
	t.shared = d.public || d.sharedMaxAge != absent
	t.lifetime = c.lifetimeOf(status, d, h)
	for age := range members(lines(h, "Age")) {
		t.age = seconds(age)
		break
	}
	for tag := range members(lines(h, "Cache-Tag")) {
		if len(tag) > cache.MaxKeyLength {
			return t, false
		}
		t.tags = append(t.tags, tag)
	}
	// A response with too many tags would miss a purge. One tag is the URL's.
	return t, (t.shared || !identified) && t.age < t.lifetime && len(t.tags) < cache.MaxTags
}

// marksPrivate reports whether a header says that its response is for one client.
func marksPrivate(h http.Header) bool { return setsCookie(h) || forbidsSharing(h) }

func forbidsSharing(h http.Header) bool {
	for name := range members(lines(h, "Vary")) {
		if name == "*" || !isToken(name) {
			return true
		}
	}
	control := lines(h, "Cache-Control")
	if len(control) == 0 {
		control = lines(h, "Pragma")
	}
	return parseDirectives(control).forbidsSharing()
}

// lifetimeOf returns the freshness lifetime (RFC 9111, 4.2.1), or 0 for a status that is not stored. Most errors are not,
// because a handler often sets Cache-Control before it knows that it will fail.
func (c *Config) lifetimeOf(status int, d directives, h http.Header) time.Duration {
	var byDefault time.Duration
	switch status {
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent, http.StatusMultipleChoices,
		http.StatusMovedPermanently, http.StatusPermanentRedirect, http.StatusNotFound, http.StatusMethodNotAllowed,
		http.StatusGone, http.StatusRequestURITooLong, http.StatusNotImplemented:
		byDefault = c.DefaultTTL
	case http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect:
	default:
		return 0
	}
	switch expires := lines(h, "Expires"); {
	case d.sharedMaxAge != absent:
		return d.sharedMaxAge
	case d.maxAge != absent:
		return d.maxAge
	case len(expires) == 0:
		return byDefault
	case len(expires) > 1:
		return 0
	}
	expiry, err := http.ParseTime(firstLine(h, "Expires"))
	if err != nil {
		return 0
	}
	date, err := http.ParseTime(firstLine(h, "Date"))
	if err != nil {
		date = time.Now() // the clock that the handler read, so its error cancels out
	}
	return expiry.Sub(date)
}

func sizeOf(h http.Header) (size int) {
	for name, values := range h {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}
