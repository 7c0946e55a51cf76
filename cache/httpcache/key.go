package httpcache

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"net/url"
	"strings"
)

// digest stands for a URL or header values wherever they would be stored: they can be long or secret, and a collision would
// give one user another's response.
type digest [sha256.Size]byte

func (d digest) String() string {
	var text [43]byte
	base64.RawURLEncoding.Encode(text[:], d[:])
	return string(text[:])
}

// material is what a digest is made of. Each part has its length in front, so that no two lists of parts are the same.
type material []byte

// materialSize fits most requests on the stack.
const materialSize = 512

func (m material) text(part string) material {
	return append(binary.AppendUvarint(m, uint64(len(part))), part...)
}

// fields adds some of a request's fields. One that is absent differs from one that is empty.
func (m material) fields(h http.Header, names ...string) material {
	for _, name := range names {
		values := h[name]
		m = binary.AppendUvarint(m.text(name), uint64(len(values)))
		for _, value := range values {
			m = m.text(value)
		}
	}
	return m
}

func (m material) digest() digest { return sha256.Sum256(m) }

// firstKey is where the look-up for a request begins. It has the target both as it was sent and as outer middleware has
// rewritten it, what a proxy says of scheme and host, and the fields on which outer middleware varies.
func firstKey(r *http.Request, outer http.Header) string {
	return make(material, 0, materialSize).
		text(schemeOf(r)).text(strings.ToLower(r.Host)).text(r.RequestURI).text(r.URL.EscapedPath()).text(r.URL.RawQuery).
		fields(r.Header, "X-Forwarded-Proto", "X-Forwarded-Host").fields(r.Header, varyOf(outer)...).digest().String()
}

// keyAfter is where a request looks next if key holds an entry for requests that differ from it.
func keyAfter(key string, difference []byte) string {
	return append(make(material, 0, materialSize).text(key), difference...).digest().String()
}

// variantOf sums up the fields that a response varies on.
func variantOf(h http.Header, vary []string) digest {
	return make(material, 0, materialSize).fields(h, vary...).digest()
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

// targetOf returns the URL that the client asked for.
func targetOf(r *http.Request) *url.URL {
	u, err := url.ParseRequestURI(r.RequestURI)
	if err != nil { // the request did not come from a server
		u = new(*r.URL)
	}
	u.Scheme, u.Host = schemeOf(r), r.Host
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		u.Scheme = "https"
	}
	return u
}

// hostOf leaves out the default ports.
func hostOf(u *url.URL) string {
	if port := u.Port(); port == "80" || port == "443" {
		return strings.ToLower(strings.TrimSuffix(u.Host, ":"+port))
	}
	return strings.ToLower(u.Host)
}

// urlTag is the tag of every response for a URL. It is coarser than a key, since purging too much only costs a miss: the
// scheme, the host, which a proxy may rewrite, and the escaping of the path do not count. No member of Cache-Tag can begin as
// it does.
func urlTag(u *url.URL) string {
	return "\n" + material(nil).text(cmp.Or(u.Path, "/")).text(u.RawQuery).digest().String()
}
