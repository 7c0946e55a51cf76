package codec

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"testing"
	"time"
	_ "time/tzdata" // the tests need named zones wherever they run

	"github.com/redlatch/redlatch/internal/expect"
)

func encode[V any](v V) string {
	return string(expect.Must(expect.Must(For[V]()).Append(nil, &v)))
}

func decode[V any](data string) (v V, err error) {
	err = expect.Must(For[V]()).Decode(data, &v)
	return v, err
}

func roundTrip[V any](v V) V { return expect.Must(decode[V](encode(v))) }

// exact returns a test that v comes back deeply equal, and that no shorter or longer input decodes.
func exact[V any](v V) func(*testing.T) {
	return func(t *testing.T) {
		if got := roundTrip(v); !reflect.DeepEqual(got, v) {
			t.Fatalf("got %#v, want %#v", got, v)
		}
		data := encode(v)
		for length := range min(len(data), 500) {
			got, err := decode[V](data[:length])
			expect.Is(t, err, errCorrupt)
			expect.Equal(t, "zero after an error", reflect.ValueOf(&got).Elem().IsZero(), true)
		}
		_, err := decode[V](data + "\x00")
		expect.Is(t, err, errCorrupt)
	}
}

type (
	list struct {
		Value int
		Next  *list
	}
	outer struct{ Inner *inner }
	inner struct {
		Outer outer
		Items [2]outer
	}
	nested  []nested
	date    time.Time
	stamped struct {
		time.Time
		Note string
	}
	decimal struct {
		value *big.Int
		exp   int32
	}
	padded struct {
		A int8
		B int64
		_ int32
		C struct{}
	}
	point struct{ X, Y int32 }
)

func chain(length int) (head *list) {
	for i := range length {
		head = &list{i, head}
	}
	return head
}

func TestValuesComeBackExactly(t *testing.T) {
	moment := time.Date(2024, 2, 29, 1, 2, 3, 4, time.UTC)
	huge := new(big.Int).Lsh(big.NewInt(-12345), 200)
	for name, test := range map[string]func(*testing.T){
		"integers":      exact([]int64{math.MinInt64, math.MaxInt64, 1<<53 + 1}),
		"strings":       exact([]string{"", "*", "NULL", "\xff\x00"}),
		"nil and empty": exact([][]int{nil, {}, {0}}),
		"bytes":         exact([][]byte{nil, {}, {0}}),
		"maps":          exact([]map[point][]bool{nil, {}, {{1, 2}: {true}, {3, 4}: nil, {5, 6}: {false, true}}}),
		"any keys":      exact(map[any]int{nil: 1, "a": 2, 3: 3, int8(3): 4}),
		"sets":          exact(map[string]struct{}{"a": {}, "": {}}),
		"pointers":      exact([]**int{nil, new(*int), new(new(0))}),
		"empty things":  exact([][]struct{ A [0]func() }{make([]struct{ A [0]func() }, 3)}),
		"arrays":        exact([2][16]byte{{1}, {15: 2}}),
		"flat structs":  exact([]point{{1, -2}, {3, 4}}),
		"padding":       exact([]padded{{A: 1, B: 2}, {A: -3, B: -4}}),
		"longest list":  exact(chain(maxDepth)),
		"mutual":        exact(outer{&inner{Items: [2]outer{{&inner{}}}}}),
		"nested":        exact(nested{{}, nil, {{nil}}}),
		"embedded time": exact(stamped{moment, "kept"}),
		"defined time":  exact(date(moment)),
		"zero time":     exact(time.Time{}),
		"decimal":       exact([]decimal{{}, {huge, -2}}),
		"big.Int":       exact([]*big.Int{nil, {}, big.NewInt(1), huge, new(big.Int).Sub(huge, huge)}),
		"big.Rat":       exact([]*big.Rat{{}, big.NewRat(-1, 3), new(big.Rat).SetInt(huge)}),
		"net.IP":        exact([]net.IP{nil, net.IPv4(192, 0, 2, 1), {192, 0, 2, 1}}),
		"netip.Prefix":  exact(netip.MustParsePrefix("192.0.2.0/24")),
		"url.URL":       exact(expect.Must(url.Parse("https://a:b@example.com/x%2Fy?q#f"))),
		"raw JSON":      exact(json.RawMessage(` {"a": 1}`)),
		"sql.Null":      exact([]sql.NullTime{{}, {Time: moment, Valid: true}}),
		"http.Header":   exact(http.Header{"a": {"1", "2"}, "B": nil}),
		"tags": exact(struct {
			A int `json:"-"`
		}{1}),
		"nil behaviour": exact(struct {
			F func()
			C chan int
			E error
		}{}),
		"interfaces": exact(map[string]any{"all": []any{
			nil, true, "", 1, int8(1), int16(1), int32(1), int64(1), uint(1), uint8(1), uint16(1), uint32(1), uint64(1),
			uintptr(1), float32(1), 1.0, complex64(1i), 1i, []byte(nil), []byte{}, []any{}, []string{"a"},
			map[string]any(nil), map[string]string{"a": "b"}, moment, time.Second, json.Number("1e400"),
		}}),
	} {
		t.Run(name, test)
	}
}

// The words of a mantissa may be laid out differently, so these need not be deeply equal.
func TestBigFloatsKeepValuePrecisionAndMode(t *testing.T) {
	third := new(big.Float).SetPrec(200).SetMode(big.ToZero).Quo(big.NewFloat(1), big.NewFloat(3))
	describe := func(f *big.Float) string { return fmt.Sprint(f.Text('p', 0), f.Prec(), f.Mode(), f.Acc()) }
	for _, want := range []*big.Float{{}, new(big.Float).Neg(new(big.Float)), big.NewFloat(math.Inf(1)), third} {
		expect.Equal(t, "float", describe(roundTrip(want)), describe(want))
	}
}
