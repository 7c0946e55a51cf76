package httpcache

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// absent stands for a number of seconds that was not given.
const absent time.Duration = -1

// directives is what Cache-Control says, in a request or a response.
type directives struct {
	// The forms of private and no-cache that name fields count as the plain ones, which are stricter.
	noStore, noCache, private bool
	public, onlyIfCached      bool
	// malformed says that part of the field could not be read, and so may have been meant to forbid storing.
	malformed bool

	maxAge, sharedMaxAge, minFresh time.Duration
}

func parseDirectives(lines []string) directives {
	d := directives{maxAge: absent, sharedMaxAge: absent, minFresh: absent}
	for member := range members(lines) {
		name, argument, hasArgument := strings.Cut(member, "=")
		if len(argument) >= 2 && argument[0] == '"' && argument[len(argument)-1] == '"' {
			argument = argument[1 : len(argument)-1]
		} else if hasArgument && !isToken(argument) {
			d.malformed = true
		}
		switch strings.ToLower(name) {
		case "no-store":
			d.noStore = true
		case "no-cache":
			d.noCache = true
		case "private":
			d.private = true
		case "public":
			d.public = !hasArgument
		case "only-if-cached":
			d.onlyIfCached = true
		case "max-age":
			d.maxAge = least(d.maxAge, seconds(argument))
		case "s-maxage":
			d.sharedMaxAge = least(d.sharedMaxAge, seconds(argument))
		case "min-fresh":
			d.minFresh = max(d.minFresh, seconds(argument))
		default:
			d.malformed = d.malformed || !isToken(name)
		}
	}
	return d
}

// forbidsSharing counts no-cache too, because this cache does not revalidate.
func (d directives) forbidsSharing() bool { return d.noStore || d.noCache || d.private || d.malformed }

func least(known, another time.Duration) time.Duration {
	if known == absent {
		return another
	}
	return min(known, another)
}

// seconds reads delta-seconds. It returns 0 for what is no number, and 68 years for one that is larger.
func seconds(text string) time.Duration {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(n) * time.Second
}
