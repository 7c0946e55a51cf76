package cache

import (
	"strconv"
	"strings"
)

// change is what an invalidation voids.
type change struct {
	keys []string
	tags string // their hashes
	all  bool
}

// text returns the change as it is announced: k<length>:<key> for a key, t<hash> for a tag, c for all. Texts can be joined.
func (c change) text() string {
	var text []byte
	for _, key := range c.keys {
		text = append(append(strconv.AppendInt(append(text, 'k'), int64(len(key)), 10), ':'), key...)
	}
	for tags := c.tags; tags != ""; tags = tags[tagDigits:] {
		text = append(append(text, 't'), tags[:tagDigits]...)
	}
	if c.all {
		text = append(text, 'c')
	}
	return string(text)
}

// parseChange takes what it does not understand for a change of everything.
func parseChange(text string) change {
	var keys []string
	var tags strings.Builder
	for text != "" {
		switch kind, rest := text[0], text[1:]; {
		case kind == 'k':
			digits, rest, _ := strings.Cut(rest, ":")
			length, err := strconv.Atoi(digits)
			if err != nil || length < 0 || length > len(rest) {
				return change{all: true}
			}
			keys, text = append(keys, rest[:length]), rest[length:]
		case kind == 't' && len(rest) >= tagDigits:
			tags.WriteString(rest[:tagDigits])
			text = rest[tagDigits:]
		default:
			return change{all: true}
		}
	}
	return change{keys: keys, tags: tags.String()}
}

// split returns a change in parts of at most size keys and size tags.
func (c change) split(size int) (parts []change) {
	if c.all {
		return []change{{all: true}}
	}
	for len(c.keys) > 0 || c.tags != "" {
		keys, tags := min(size, len(c.keys)), min(size*tagDigits, len(c.tags))
		parts = append(parts, change{keys: c.keys[:keys], tags: c.tags[:tags]})
		c.keys, c.tags = c.keys[keys:], c.tags[tags:]
	}
	return parts
}
