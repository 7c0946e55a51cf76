package codec

import (
	"math/big"
	"net/netip"
	"reflect"
	"sync"
	"time"
)

// libraryStructs are the structs that a copy field by field would get wrong.
var libraryStructs = map[reflect.Type]op{
	reflect.TypeFor[time.Time]():    opTime,
	reflect.TypeFor[netip.Addr]():   opAddr,
	reflect.TypeFor[big.Float]():    opBigFloat,
	reflect.TypeFor[sync.Mutex]():   opEmpty, // nobody would unlock the copy
	reflect.TypeFor[sync.RWMutex](): opEmpty,
}

var libraryLabels = map[op]string{
	opTime: "time", opLocation: "location", opAddr: "addr", opDigits: "digits", opBigFloat: "bigfloat", opEmpty: "empty",
}

// libraryOp returns the op for a library type that has its own, or for a type defined as one, such as
// "type Date time.Time". A struct that only embeds one does not match.
func libraryOp(t reflect.Type) (op, bool) {
	switch t.Kind() {
	case reflect.Pointer:
		return opLocation, t.Elem() == reflect.TypeFor[time.Location]()
	case reflect.Slice:
		return opDigits, t.PkgPath() == "math/big" && t.Elem() == reflect.TypeFor[big.Word]()
	case reflect.Struct:
		for known, op := range libraryStructs {
			if t.ConvertibleTo(known) {
				return op, true
			}
		}
		// A generated protobuf message points to its descriptor from its first use on, and does so again if zeroed.
		return opEmpty, t.Name() == "MessageState" && t.PkgPath() == "google.golang.org/protobuf/internal/impl"
	}
	return 0, false
}

// boundToProcess reports whether t depends on addresses, descriptors or the runtime, so that a copy would look right
// and be wrong.
func boundToProcess(t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[time.Timer](), reflect.TypeFor[time.Ticker](), reflect.TypeFor[time.Location]():
		return true
	case reflect.TypeFor[big.Word](): // its width varies, and decimals that inline it keep the sign in a pointer's identity
		return true
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 || t.ConvertibleTo(reflect.TypeFor[sync.Once]()) {
		return false
	}
	owner := t.Field(0).PkgPath // unlike the type's own package, this survives "type T sync.Map"
	return owner == "sync" || owner == "unique" || owner == "internal/poll"
}

func (w *writer) addr(addr netip.Addr) error {
	var space [32]byte
	b, err := addr.AppendBinary(space[:0])
	w.string(string(b))
	return err
}

func (r *reader) addr(addr *netip.Addr) {
	r.require(addr.UnmarshalBinary(readOnly(r.string())) == nil)
}

// digits writes the magnitude of a big.Int as bytes, since the width of its words depends on the architecture.
func (w *writer) digits(words []big.Word) {
	b := new(big.Int).SetBits(words).Bytes()
	w.count(len(b), words == nil)
	w.buf = append(w.buf, b...)
}

func (r *reader) digits() []big.Word {
	length, ok := r.count(1, 0)
	switch {
	case !ok:
		return nil
	case length == 0:
		return []big.Word{}
	}
	return new(big.Int).SetBytes(readOnly(r.take(length))).Bits()
}

func (w *writer) bigFloat(f *big.Float) error {
	// Without the padding, a 64-bit reader would refuse an odd number of 32-bit words.
	const header = 10
	b, err := f.GobEncode()
	for len(b) > header && (len(b)-header)%8 != 0 {
		b = append(b, 0)
	}
	w.string(string(b))
	return err
}

func (r *reader) bigFloat(f *big.Float) {
	r.require(f.GobDecode(readOnly(r.string())) == nil)
}
