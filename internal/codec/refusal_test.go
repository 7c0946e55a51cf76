package codec

import (
	"errors"
	"math/big"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unique"
	"unsafe"

	"github.com/redlatch/redlatch/internal/expect"
)

type box[T any] struct{ Field T }

func planError[V any]() error {
	_, err := For[V]()
	return err
}

func appendError[V any](v V) error {
	dst, err := expect.Must(For[V]()).Append([]byte("kept"), &v)
	if err != nil && string(dst) != "kept" {
		return errors.New("dst changed")
	}
	return err
}

func TestRefusalsNameThePlaceAndTheCure(t *testing.T) {
	ring := chain(3)
	ring.Next.Next.Next = ring
	loop := map[string]any{"payload": make([]byte, 1<<20)}
	loop["left"], loop["right"] = loop, loop
	zoneFile := "TZif" + strings.Repeat("\x00", 35) + "\x01\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00X\x00"
	private := expect.Must(time.LoadLocationFromTZData("Private", []byte(zoneFile)))
	mirror := make(nested, 2)
	mirror[0], mirror[1] = mirror, mirror

	for _, test := range []struct {
		err  error
		want string
	}{
		{planError[error](), "error: only a nil one"},
		{planError[func()](), "only a nil one"},
		{planError[[]box[sync.WaitGroup]](), "[].Field: a sync.WaitGroup has meaning only"},
		{planError[box[*sync.Map]](), ".Field: a sync.Map"},
		{planError[map[unique.Handle[string]]int](), "[key]: a unique.Handle[string]"},
		{planError[box[*os.File]](), "a poll.FD"},
		{planError[box[*time.Timer]](), ".Field: a time.Timer"},
		{planError[box[[2]big.Word]](), ".Field[]: a big.Word"},
		{appendError([]box[func()]{{}, {func() {}}}), "[1].Field: this func() can be stored only while it is nil"},
		{appendError(box[chan int]{make(chan int)}), ".Field: this chan int"},
		{appendError(box[error]{errCycle}), ".Field: this error"},
		{appendError(box[unsafe.Pointer]{unsafe.Pointer(ring)}), ".Field: this unsafe.Pointer"},
		{appendError(box[any]{point{}}), ".Field: an interface holds a codec.point"},
		{appendError(box[*time.Location]{private}), `.Field: the zone database has no "Private"`},
		{appendError(ring), ".Next: the value is cyclic;"},
		{appendError(loop), "the value is cyclic;"},
		{appendError(mirror), "the value is cyclic;"},
		{appendError(chain(maxDepth + 1)), ".Next: the value is cyclic or nested more than 10000 deep"},
		{appendError(make([]struct{}, maxSize+1)), "more than 512 MiB"},
	} {
		if test.err == nil {
			t.Fatalf("no error, want %q", test.want)
		}
		text := test.err.Error()
		if !strings.Contains(text, test.want) || !strings.HasSuffix(text, "set Config.Codec") || len(text) > 400 {
			t.Errorf("got %q, want %q", text, test.want)
		}
	}
}

func TestSharingIsNotACycle(t *testing.T) {
	prefixes := make(nested, 3)
	prefixes[1], prefixes[2] = prefixes[:1], prefixes[:2]
	t.Run("prefixes", exact(prefixes))
	shared := chain(5)
	t.Run("siblings", exact([]*list{shared, shared, shared.Next}))

	type withOwnField struct {
		First int
		Alias *int
	}
	v := &withOwnField{First: 1}
	v.Alias = &v.First
	t.Run("first field", exact(v))
}

func TestSharedPartsCannotMultiplyForever(t *testing.T) {
	var v nested
	for range 100 {
		v = nested{v, v}
	}
	w := writer{limit: 1 << 16}
	err := w.value(expect.Must(For[nested]()).root, unsafe.Pointer(&v), trail{})
	expect.Is(t, err, errLarge)
}

func limitError[V any](v V) error {
	w := writer{limit: 1 << 16}
	return w.value(expect.Must(For[V]()).root, unsafe.Pointer(&v), trail{})
}

func TestStringsAndDigitsCountTowardsTheLimit(t *testing.T) {
	text, number := strings.Repeat("x", 1<<15), *new(big.Int).Lsh(big.NewInt(1), 8<<15)
	expect.Nil(t, limitError([]string{text}))
	expect.Is(t, limitError(text+text+text), errLarge)
	expect.Is(t, limitError([]string{text, text, text}), errLarge)
	expect.Is(t, limitError([]big.Int{number, number, number}), errLarge)
	expect.Is(t, limitError(map[int]big.Int{1: number, 2: number, 3: number}), errLarge)
}

func TestMutexesComeBackUnlocked(t *testing.T) {
	type guarded struct {
		sync.Mutex
		rw   sync.RWMutex
		once sync.Once
		hits atomic.Int64
	}
	v := new(guarded)
	v.Lock()
	defer v.Unlock()
	v.rw.RLock()
	defer v.rw.RUnlock()
	v.once.Do(func() { v.hits.Add(1) })

	got := roundTrip(v)
	got.once.Do(func() { got.hits.Add(1) })
	expect.Equal(t, "unlocked", got.TryLock() && got.rw.TryLock(), true)
	expect.Equal(t, "hits", got.hits.Load(), 1)
}

func shape[V any]() uint64 { return expect.Must(For[V]()).fingerprint }

func TestFingerprintIsTheStructure(t *testing.T) {
	type (
		id    int32
		other struct {
			X id `json:"x"`
			Y int32
		}
		twin struct {
			Value int
			Next  *list
		}
	)
	expect.Equal(t, "names and tags", shape[other](), shape[point]())
	expect.Equal(t, "recursion", shape[twin](), shape[list]())
	expect.Equal(t, "one type or two", shape[struct {
		A point
		B other
	}](), shape[struct{ A, B point }]())

	seen := map[uint64]int{}
	for i, fingerprint := range []uint64{
		shape[point](), shape[*point](), shape[[]point](), shape[[1]point](), shape[[2]point](),
		shape[struct{ Y, X int32 }](), shape[struct{ X, Z int32 }](), shape[struct{ X, Y uint32 }](),
		shape[struct{ X, Y, Z int32 }](), shape[int](), shape[int64](), shape[float64](), shape[complex64](),
		shape[[2]float32](), shape[string](), shape[[]byte](), shape[map[int]string](), shape[map[string]int](),
		shape[box[any]](), shape[box[error]](), shape[time.Time](), shape[stamped](),
		shape[box[[]*[]*box[int]]](), shape[box[[]*[]*box[uint]]](), shape[box[[]*[]box[int]]](),
	} {
		if earlier, ok := seen[fingerprint]; ok {
			t.Errorf("types %d and %d have one fingerprint", earlier, i)
		}
		seen[fingerprint] = i
	}
	_, err := decode[struct{ Y, X int32 }](encode(point{1, 2}))
	expect.Is(t, err, errShape)
}

func TestShareable(t *testing.T) {
	for i, got := range []bool{
		Shareable[int](), Shareable[string](), Shareable[[2]point](), Shareable[stamped](), Shareable[date](),
		Shareable[netip.Addr](), Shareable[netip.AddrPort](), Shareable[netip.Prefix](), Shareable[[0]*int](),
	} {
		if !got {
			t.Errorf("type %d is not shareable", i)
		}
	}
	for i, got := range []bool{
		Shareable[*int](), Shareable[[]byte](), Shareable[map[int]int](), Shareable[any](), Shareable[chan int](),
		Shareable[func()](), Shareable[unsafe.Pointer](), Shareable[[1]decimal](), Shareable[big.Float](), Shareable[list](),
	} {
		if got {
			t.Errorf("type %d is shareable", i)
		}
	}
}
