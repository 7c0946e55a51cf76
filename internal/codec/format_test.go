package codec

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/internal/expect"
)

// everything uses each op.
type everything struct {
	Bool    bool
	Int8    int8
	Uint16  uint16
	Float   float32
	Int     int
	Uint    uint
	Complex complex128
	String  string
	Bytes   []byte
	Points  []point
	List    *list
	Map     map[any]nested
	Any     any
	Func    func()
	Empty   struct{}
	Times   [3]time.Time
	Zone    *time.Location
	Addr    netip.Addr
	Big     *big.Int
	Real    *big.Float
}

func sample() everything {
	moment := time.Unix(1_700_000_000, 5)
	return everything{
		true, -1, 2, 1.5, -3, 4, 1 + 2i, "hi", []byte{}, []point{{5, 6}}, chain(1), map[any]nested{"k": {nil}},
		[]any{nil, 7.0}, nil, struct{}{}, [3]time.Time{moment.UTC(), moment.In(newYork), moment.In(time.FixedZone("X", 60))},
		time.UTC, netip.MustParseAddr("fe80::1%a"), big.NewInt(-1 << 40), new(big.Float).SetPrec(24).SetInt64(3),
	}
}

// If this test must change, so must version.
func TestGoldenBytes(t *testing.T) {
	const golden = "408beaadab22f84201ff02000000c03ffdffffffffffffff0400000000000000000000000000f03f00000000000000400268" +
		"6901020500000006000000020000000000000000000201016b0200050300020000000000001c40000000f153650000000005" +
		"0000000000f1536500000000050000000210416d65726963612f4e65775f596f726b03455354b0b9ffffffffffff00f15365" +
		"0000000005000000030001583c00000000000000010011fe8000000000000000000000000000016102010701000000000002" +
		"12010a0000001800000002c000000000000000"
	expect.Equal(t, "encoding", hex.EncodeToString([]byte(encode(sample()))), golden)
	stored := string(expect.Must(hex.DecodeString(golden)))
	expect.Equal(t, "decoded and encoded", encode(expect.Must(decode[everything](stored))), stored)

	var names []string
	for _, n := range dynamicTypes {
		names = append(names, n.typ.String())
	}
	expect.Equal(t, "dynamic types", strings.Join(names, ","), "string,float64,bool,map[string]interface {},[]interface {},"+
		"json.Number,int,int8,int16,int32,int64,uint,uint8,uint16,uint32,uint64,uintptr,float32,complex64,complex128,"+
		"[]uint8,[]string,map[string]string,time.Time,time.Duration")
}

func TestAnyValueComesBack(t *testing.T) {
	type generated struct {
		Numbers []struct {
			A int8
			B uint64
			C bool
			D int
			E uint16
		}
		Points [][2]point
		Names  map[point]*string
		Blobs  map[string][]byte
	}
	values := rapid.Make[generated]()
	for seed := range 300 {
		want := values.Example(seed)
		if got := roundTrip(want); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %#v, want %#v", seed, got, want)
		}
	}
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for seed := range 100 {
		random := rapid.Uint64().Example(seed)
		for _, bits := range []uint64{random, 1 << 63, random | 0x7ff<<52} { // any, -0, NaN
			want := math.Float64frombits(bits)
			expect.Equal(t, "complex", math.Float64bits(imag(roundTrip(complex(0, want)))), bits)
			for key, value := range roundTrip(map[float64]any{want: want}) {
				expect.Equal(t, "key", math.Float64bits(key), bits)
				expect.Equal(t, "value", math.Float64bits(value.(float64)), bits)
			}
		}
		nan := uint32(random) | 0xff<<23
		expect.Equal(t, "float32", math.Float32bits(roundTrip(math.Float32frombits(nan))), nan)
	}
}

func TestAddressesComeBackIdentical(t *testing.T) {
	expect.Equal(t, "zero", roundTrip(netip.AddrPort{}), netip.AddrPort{})
	for _, text := range []string{"192.0.2.1:1", "[::ffff:192.0.2.1]:2", "[fe80::1%eth0]:3"} {
		want := netip.MustParseAddrPort(text)
		expect.Equal(t, text, roundTrip(want), want)
	}
}

func TestDecodedValuesShareNothingMutable(t *testing.T) {
	v := sample()
	v.Bytes = []byte{1}
	data := encode(v)
	first := expect.Must(decode[everything](data))
	first.Bytes[0], first.Points[0].X, first.List.Value, first.Big.Bits()[0] = 9, 9, 9, 9
	clear(first.Map)
	expect.Equal(t, "second decode", encode(expect.Must(decode[everything](data))), encode(v))
}

// corrupt returns a test that body is refused as a V, at little cost.
func corrupt[V any](body string) func(*testing.T) {
	return func(t *testing.T) {
		data := string(binary.LittleEndian.AppendUint64(nil, shape[V]())) + body
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decode[V](data)
		runtime.ReadMemStats(&after)
		expect.Is(t, err, errCorrupt)
		if spent := after.TotalAlloc - before.TotalAlloc; spent > uint64(64*len(data)+1<<16) {
			t.Errorf("allocated %d bytes for %d", spent, len(data))
		}
	}
}

func TestCorruptInput(t *testing.T) {
	type heavy struct {
		Next *heavy
		Load [4096]byte
	}
	const huge = "\xff\xff\xff\xff\x07"
	for name, test := range map[string]func(*testing.T){
		"bool":            corrupt[bool]("\x02"),
		"string length":   corrupt[string](huge),
		"slice length":    corrupt[[]int](huge),
		"empty elements":  corrupt[[]struct{}](huge),
		"map length":      corrupt[map[int]int](huge),
		"overlong varint": corrupt[[]int](strings.Repeat("\xff", 11)),
		"nested claims":   corrupt[nested](strings.Repeat("\xff\x1f", 5000)),
		"nested pointers": corrupt[heavy](strings.Repeat("\x02", 9000)),
		"too deep":        corrupt[nested](strings.Repeat("\x02", maxDepth+1) + "\x00"),
		"repeated key":    corrupt[map[int8]int8]("\x03\x01\x01\x01\x02"),
		"unhashable key":  corrupt[map[[1]any]int8]("\x02\x05\x00\x01"),
		"dynamic type":    corrupt[any]("\xff"),
		"nanoseconds":     corrupt[time.Time](strings.Repeat("\xff", 12) + "\x00"),
	} {
		t.Run(name, test)
	}
}

func FuzzDecode(f *testing.F) {
	codec := expect.Must(For[everything]())
	f.Add(encode(everything{}))
	f.Add(encode(sample()))
	f.Add(encode(everything{Any: map[string]any{"a": []string{"b"}, "c": time.Now()}, Zone: newYork, List: chain(20)}))
	f.Fuzz(func(t *testing.T, data string) {
		var v everything
		if codec.Decode(data, &v) == nil {
			_, err := codec.Append(nil, &v)
			expect.Nil(t, err)
		}
	})
}
