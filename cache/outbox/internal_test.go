package outbox

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/expect"
)

func TestPackRoundTrips(t *testing.T) {
	name := rapid.Custom(func(t *rapid.T) string {
		part := string(rapid.SliceOfN(rapid.SampledFrom([]byte("019:-a\x00\xff")), 1, 8).Draw(t, "part"))
		return strings.Repeat(part, rapid.SampledFrom([]int{1, cache.MaxKeyLength / len(part)}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(name, 0, 60).Draw(t, "names")
		var got []string
		for _, r := range expect.Must(pack(kindKeys, want)) {
			names, ok := r.unpack()
			if !ok || len(r.names) > maxRowBytes {
				t.Fatalf("a row of %d bytes, readable: %v", len(r.names), ok)
			}
			got = append(got, names...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestUnpackRefusesDamage(t *testing.T) {
	for _, names := range []string{"", "1", "1:", ":", "a", "-1:a", "0:", "2:a", "1:ab", "99999999999999999999:a", "4097:" + strings.Repeat("a", 4097)} {
		_, ok := row{kind: kindKeys, names: []byte(names)}.unpack()
		expect.Equal(t, names, ok, false)
	}
}

func TestBackoffDoublesUpToALimit(t *testing.T) {
	b := newPause(time.Second)
	for range 2 {
		for _, seconds := range []int{1, 2, 4, 8, 8} {
			if got, most := b.Next(), time.Duration(seconds)*time.Second; got < most/2 || got > most {
				t.Fatalf("got %v, want half to all of %v", got, most)
			}
		}
		b.Reset()
	}
}

func TestLastingTroubleIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &expect.Log{}
		trouble := troubleLog{logger: slog.New(slog.NewTextHandler(log, nil))}
		for range 150 {
			trouble.note(errors.New("down"))
			time.Sleep(time.Second)
		}
		trouble.note(nil)
		trouble.note(nil)
		expect.Equal(t, "warnings", log.Count("WARN"), 3)
		expect.Equal(t, "recoveries", log.Count("INFO"), 1)
	})
}
