package httpcache

import (
	"iter"
	"net/http"
	"slices"
	"strings"
)

// What this cache says of itself in Cache-Status (RFC 9211).
const (
	statusHit       = "Redlatch; hit"
	statusMiss      = "Redlatch; fwd=miss"
	statusCollapsed = "Redlatch; fwd=miss; collapsed"
	statusBypass    = "Redlatch; fwd=bypass" //nolint:gosec // It is no password.
	statusMethod    = "Redlatch; fwd=method"
	statusNotCached = "Redlatch; detail=only-if-cached"
)

func report(h http.Header, status string) { h["Cache-Status"] = append(h["Cache-Status"], status) }

// lines returns the lines of a response's field. A handler can put a name in the map in any case, and net/http sends it.
func lines(h http.Header, name string) (found []string) {
	for key, values := range h {
		switch {
		case len(key) != len(name) || !strings.EqualFold(key, name):
		case found == nil:
			found = values
		default:
			found = slices.Concat(found, values)
		}
	}
	return found
}

// firstLine returns "" for a field that is absent.
func firstLine(h http.Header, name string) string {
	if found := lines(h, name); len(found) > 0 {
		return strings.TrimSpace(found[0])
	}
	return ""
}

// members yields the members of a list, which may span lines. A comma between quotes does not end one.
func members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for line != "" {
				end := memberEnd(line)
				if member := strings.TrimSpace(line[:end]); member != "" && !yield(member) {
					return
				}
				line = line[min(end+1, len(line)):]
			}
		}
	}
}

func memberEnd(line string) int {
	for i, quoted := 0, false; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == ',' && !quoted:
			return i
		}
	}
	return len(line)
}

func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// varyOf returns the names in Vary, canonical and sorted.
func varyOf(h http.Header) (names []string) {
	for name := range members(lines(h, "Vary")) {
		names = append(names, http.CanonicalHeaderKey(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func setsCookie(h http.Header) bool { return len(lines(h, "Set-Cookie")) > 0 }

// isTrailer reports whether a name in a header map is that of a trailer which was not declared.
func isTrailer(name string) bool { return strings.HasPrefix(name, http.TrailerPrefix) }
