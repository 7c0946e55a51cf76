package httpcache

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type kind uint8

const (
	// kindVacant is never stored. It tells those who waited that the request which led them has gone.
	kindVacant kind = iota
	// kindPass says that a response could not be stored, and has nothing of it.
	kindPass
	kindResponse
)

// entry is what the cache has under a key. It never changes.
type entry struct {
	kind    kind
	keepFor time.Duration
	tags    []string
	// identified says that the request of a pass had credentials, or that such requests may have a response.
	identified bool

	vary    []string
	variant digest
	// born is when the response's age was zero, by the clock of Redis.
	born     instant
	lifetime time.Duration
	status   int
	fields   []field
	body     []byte
}

var vacant = &entry{kind: kindVacant, keepFor: -1}

// detour returns "" if the entry under key is meant for a request, and otherwise the key to try next. So the first variant of
// a URL costs one look-up, and each entry is chosen by its own Vary, whatever those before it said. A pass is meant only for
// requests like its own, with or without credentials, so that a user who is logged in cannot turn caching off for the others.
func (e *entry) detour(key string, h http.Header, identified bool) string {
	if len(e.vary) > 0 {
		if variant := variantOf(h, e.vary); variant != e.variant {
			return keyAfter(key, variant[:])
		}
	}
	if identified != e.identified && (identified || e.kind == kindPass) {
		return keyAfter(key, strconv.AppendBool(nil, identified))
	}
	return ""
}

// field is one change that the handler made to the header which outer middleware had begun.
type field struct {
	name   string
	values []string
	action action
}

type action uint8

const (
	actionSet action = iota
	actionAdd
	actionDelete
)

// unstored are the fields that concern one connection or one client, and Age, which each hit has anew.
var unstored = []string{
	"Age", "Authentication-Info", "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
}

// changes returns what turns the outer header into the final one, without the fields that are not stored.
func changes(outer, final http.Header) (fields []field) {
	dropped := slices.AppendSeq(slices.Clone(unstored), members(lines(final, "Connection")))
	for name, values := range final {
		before, existed := outer[name]
		if existed && slices.Equal(values, before) || slices.ContainsFunc(dropped, func(other string) bool { return strings.EqualFold(name, other) }) {
			continue
		}
		f := field{name: name, values: slices.DeleteFunc(slices.Clone(values), func(value string) bool { return slices.Contains(before, value) })}
		if len(f.values) < len(values) || name == "Vary" { // another request's outer Vary must stay too
			f.action = actionAdd
		}
		fields = append(fields, f)
	}
	for name := range outer {
		if _, kept := final[name]; !kept {
			fields = append(fields, field{name: name, action: actionDelete})
		}
	}
	return fields
}
