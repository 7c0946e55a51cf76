package codec

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
)

type user struct {
	ID, Balance                    int64
	Age, Visits                    int
	Active, Admin                  bool
	Name, Email, City, Phone, Note string
	Created                        time.Time
}

// someUser takes about 250 bytes.
func someUser(location *time.Location) user {
	text := strings.Repeat("x", 38)
	return user{1, 2, 3, 4, true, false, text, text, text, text, text, time.Now().In(location)}
}

func TestPlainStructsDoNotAllocate(t *testing.T) {
	codec := expect.Must(For[user]())
	for _, location := range []*time.Location{time.UTC, time.Local, time.FixedZone("X", 1)} {
		v := someUser(location)
		data, buf := encode(v), make([]byte, 0, 512)
		expect.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
			v = user{}
			expect.Nil(t, codec.Decode(data, &v))
			expect.Must(codec.Append(buf, &v))
		}), 0)
	}
	data := encode(someUser(time.UTC))
	allocations := testing.AllocsPerRun(100, func() {
		var v user
		expect.Nil(t, codec.Decode(data, &v))
	})
	expect.Equal(t, "at most the value itself", allocations <= 1, true)
}

func BenchmarkCodec(b *testing.B) {
	measure(b, "struct", someUser(time.UTC))
	measure(b, "struct in a named zone", someUser(newYork))
	measure(b, "100KB of bytes", make([]byte, 100_000))
	measure(b, "100KB of flat structs", make([]point, 12_500))
	measure(b, "100KB of structs", slices.Repeat([]user{someUser(time.UTC)}, 400))
	measure(b, "JSON object", map[string]any{"id": 1.0, "name": "x", "tags": []any{"a", "b"}, "ok": true})
}

func measure[V any](b *testing.B, name string, v V) {
	codec, data := expect.Must(For[V]()), encode(v)
	run := func(verb string, step func() error) {
		b.Run(name+"/"+verb, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if err := step(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	var buf []byte
	run("Append", func() (err error) {
		buf, err = codec.Append(buf[:0], &v)
		return err
	})
	var got, zero V
	run("Decode", func() error {
		got = zero
		return codec.Decode(data, &got)
	})
}
