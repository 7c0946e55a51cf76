package cache

import (
	"reflect"
	"testing"
)

func FuzzParseChange(f *testing.F) {
	for _, seed := range []string{"", "c", "k1:a", "k-1:", "k9:a", "k", "t0123456789abcdefk2:k:", "t0", "x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c := parseChange(text); !reflect.DeepEqual(parseChange(c.text()), c) {
			t.Fatalf("%q parses to %+v, which does not read back", text, c)
		}
	})
}

func TestChangeReadsBackWholeFromItsParts(t *testing.T) {
	c := change{keys: []string{"c", "k1:a", "\x00\xff", "t0123456789abcdef", "1"}, tags: hashTags([]string{"a", "b", "c"})}
	for size := 1; size <= 6; size++ {
		joined := ""
		for _, part := range c.split(size) {
			joined += part.text()
		}
		if got := parseChange(joined); !reflect.DeepEqual(got, c) {
			t.Fatalf("in parts of %d: got %+v, want %+v", size, got, c)
		}
	}
}
