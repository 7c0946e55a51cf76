package codec

import (
	"encoding/binary"
	"math/big"
	"net/netip"
	"reflect"
	"time"
	"unsafe"
)

// reader keeps its first error and from then on reads only zeros, which end every recursion.
type reader struct {
	data string // what is left
	// budget is the input that no count has laid claim to yet. Comparing counts with data alone would let each level of
	// a nested value allocate against the same bytes.
	budget      int
	failedLoads int // of time zones
	err         error
}

func (r *reader) value(n *node, p unsafe.Pointer, depth int) {
	switch n.op {
	case opBool:
		*(*bool)(p) = r.bool()
	case op8:
		*(*byte)(p) = r.byte()
	case op16:
		*(*uint16)(p) = binary.LittleEndian.Uint16(r.fixed(2))
	case op32:
		*(*uint32)(p) = r.uint32()
	case op64:
		*(*uint64)(p) = r.uint64()
	case opInt:
		*(*int)(p) = r.int()
	case opUint:
		v := r.uint64()
		r.require(uint64(uint(v)) == v)
		*(*uint)(p) = uint(v)
	case opString:
		*(*string)(p) = r.string()
	case opArray:
		r.elements(n.elem, p, n.count, depth)
	case opStruct:
		for _, f := range n.fields {
			r.value(f.node, unsafe.Add(p, f.offset), depth)
		}
	case opPointer:
		if length, ok := r.count(n.elem.least, depth); ok && r.require(length == 1) {
			target := reflect.New(n.elem.typ).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			r.value(n.elem, target, depth+1)
		}
	case opSlice:
		r.slice(n, p, depth)
	case opMap:
		r.entries(n, p, depth)
	case opAny:
		*(*any)(p) = r.dynamic(depth)
	case opNil, opEmpty:
		r.require(r.byte() == 0)
	case opTime:
		*(*time.Time)(p) = r.time()
	case opLocation:
		*(**time.Location)(p) = r.location()
	case opAddr:
		r.addr((*netip.Addr)(p))
	case opDigits:
		*(*[]big.Word)(p) = r.digits()
	case opBigFloat:
		r.bigFloat((*big.Float)(p))
	}
}

func (r *reader) slice(n *node, p unsafe.Pointer, depth int) {
	length, ok := r.count(n.elem.least, depth)
	switch {
	case !ok:
	case length == 0 || n.elem.op == op8:
		// Unlike reflection, a conversion does not clear the memory first. It never gives nil.
		b := []byte(r.take(length))
		*(*[]byte)(p) = b[:len(b):len(b)]
	default:
		s := n.at(p)
		s.Grow(length)
		s.SetLen(length)
		s.SetCap(length) // so that those who share the value do not append into the same spare room
		r.elements(n.elem, s.UnsafePointer(), length, depth+1)
	}
}

func (r *reader) elements(n *node, p unsafe.Pointer, count, depth int) {
	if n.flat {
		memory := n.memory(p, count)
		copy(memory, r.take(len(memory)))
		return
	}
	for i := range uintptr(count) {
		r.value(n, unsafe.Add(p, i*n.size), depth)
	}
}

func (r *reader) entries(n *node, p unsafe.Pointer, depth int) {
	length, ok := r.count(n.key.least+n.elem.least, depth)
	if !ok {
		return
	}
	m := reflect.MakeMapWithSize(n.typ, length)
	n.at(p).Set(m)
	key, elem := reflect.New(n.key.typ), reflect.New(n.elem.typ)
	for range length {
		r.value(n.key, key.UnsafePointer(), depth+1)
		r.value(n.elem, elem.UnsafePointer(), depth+1)
		if !r.require(key.Elem().Comparable()) { // corruption can put a slice in an interface
			return
		}
		m.SetMapIndex(key.Elem(), elem.Elem())
		key.Elem().SetZero()
		elem.Elem().SetZero()
	}
	r.require(m.Len() == length)
}

// count reads how many values follow, and claims least bytes of the input for each. It is not ok for nil.
func (r *reader) count(least, depth int) (length int, ok bool) {
	v := r.uvarint()
	if v <= 1 {
		return 0, v == 1
	}
	if !r.require(v-1 <= uint64(r.budget/least) && depth < maxDepth) {
		return 0, false
	}
	length = int(v - 1)
	r.budget -= length * least
	return length, true
}

func (r *reader) string() string {
	length := r.uvarint()
	if !r.require(length <= uint64(len(r.data))) || length == 0 { // an empty string need not keep data alive
		return ""
	}
	return r.take(int(length))
}

func (r *reader) uvarint() uint64 {
	v, width := binary.Uvarint(readOnly(r.data))
	if !r.require(width > 0) {
		return 0
	}
	r.data = r.data[width:]
	return v
}

func (r *reader) bool() bool {
	b := r.byte()
	r.require(b <= 1)
	return b == 1
}

// int fails if a 64-bit writer stored more than fits here.
func (r *reader) int() int {
	v := int64(r.uint64())
	r.require(int64(int(v)) == v)
	return int(v)
}

func (r *reader) byte() byte     { return r.fixed(1)[0] }
func (r *reader) uint32() uint32 { return binary.LittleEndian.Uint32(r.fixed(4)) }
func (r *reader) uint64() uint64 { return binary.LittleEndian.Uint64(r.fixed(8)) }

// fixed returns the next width bytes, at most 8, or zeros if the input is short.
func (r *reader) fixed(width int) []byte {
	if s := r.take(width); s != "" {
		return readOnly(s)
	}
	return readOnly("\x00\x00\x00\x00\x00\x00\x00\x00")
}

// take returns the next length bytes, or none if the input is short.
func (r *reader) take(length int) (s string) {
	if r.require(length <= len(r.data)) {
		s, r.data = r.data[:length], r.data[length:]
	}
	return s
}

// require fails the read unless ok, which it returns.
func (r *reader) require(ok bool) bool {
	if !ok {
		r.fail(errCorrupt)
	}
	return ok
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.data, r.err = "", err
	}
}

// readOnly returns the bytes of s without copying them, for a function that neither changes nor keeps them.
func readOnly(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
