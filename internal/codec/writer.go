package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

var (
	errCycle = errors.New("the value is cyclic")
	errDeep  = fmt.Errorf("the value is cyclic or nested more than %d deep", maxDepth)
	errLarge = fmt.Errorf("the value takes more than %d MiB", maxSize>>20)
	errKey   = errors.New("a time with a zone or a monotonic reading would come back as another key; use its UTC()")
)

type writer struct {
	buf   []byte
	limit int64 // on the length of buf
}

// trail is what the writer remembers of its way down from the root. It finds cycles by Brent's method: it marks the
// place at each depth that is a power of two, and so meets a mark again within a few laps, without allocating.
type trail struct {
	depth int
	mark  place
	key   bool // == on a map's key compares what is here
}

// place identifies what a pointer, slice or map refers to. An address is not enough: a struct shares it with its first
// field, and a slice with its prefixes.
type place struct {
	node    *node
	address unsafe.Pointer
	length  int
}

func (w *writer) value(n *node, p unsafe.Pointer, at trail) error {
	switch n.op {
	case opBool, op8:
		w.byte(*(*byte)(p))
	case op16:
		w.buf = binary.LittleEndian.AppendUint16(w.buf, *(*uint16)(p))
	case op32:
		w.uint32(*(*uint32)(p))
	case op64:
		w.uint64(*(*uint64)(p))
	case opInt:
		w.uint64(uint64(*(*int)(p)))
	case opUint:
		w.uint64(uint64(*(*uint)(p)))
	case opString:
		if !w.fits(len(*(*string)(p))) {
			return errLarge
		}
		w.string(*(*string)(p))
	case opArray:
		return w.elements(n.elem, p, n.count, at)
	case opStruct:
		for _, f := range n.fields {
			if err := w.value(f.node, unsafe.Add(p, f.offset), at); err != nil {
				return within(f.name, err)
			}
		}
	case opPointer:
		return w.reference(place{n, *(*unsafe.Pointer)(p), 1}, p, at)
	case opSlice:
		header := *(*[]byte)(p) // alike for every type of element
		return w.reference(place{n, unsafe.Pointer(unsafe.SliceData(header)), len(header)}, p, at)
	case opMap:
		m := n.at(p)
		return w.reference(place{n, m.UnsafePointer(), m.Len()}, p, at)
	case opAny:
		return w.dynamic(*(*any)(p), at)
	case opNil:
		if !n.at(p).IsNil() {
			return fmt.Errorf("this %v can be stored only while it is nil", n.typ)
		}
		w.byte(0)
	case opEmpty:
		w.byte(0)
	case opTime:
		if at.key && !keepsIdentity(*(*time.Time)(p)) {
			return errKey
		}
		w.time(*(*time.Time)(p))
	case opLocation:
		return w.location(*(**time.Location)(p))
	case opAddr:
		return w.addr(*(*netip.Addr)(p))
	case opDigits:
		w.digits(*(*[]big.Word)(p))
	case opBigFloat:
		return w.bigFloat((*big.Float)(p))
	}
	return nil
}

func (w *writer) fits(more int) bool { return int64(len(w.buf))+int64(more) <= w.limit }

// reference writes the pointer, slice or map that is at p and refers to target.
func (w *writer) reference(target place, p unsafe.Pointer, at trail) error {
	n := target.node
	w.count(target.length, target.address == nil)
	if target.address == nil || target.length == 0 {
		return nil
	}
	least := int64(min(target.length, maxSize)) * int64(n.elem.least)
	switch {
	case target == at.mark:
		return errCycle
	case at.depth == maxDepth:
		return errDeep
	case int64(len(w.buf))+least > w.limit:
		return errLarge
	}
	at.key = false
	if at.depth++; at.depth&(at.depth-1) == 0 {
		at.mark = target
	}
	switch {
	case n.op == opPointer:
		return w.value(n.elem, target.address, at)
	case n.op == opMap:
		return w.entries(n, n.at(p), at)
	case !n.elem.flat: // a single append sizes the buffer without clearing it first
		w.buf = slices.Grow(w.buf, int(least))
	}
	return w.elements(n.elem, target.address, target.length, at)
}

func (w *writer) elements(n *node, p unsafe.Pointer, count int, at trail) error {
	if n.flat {
		w.buf = append(w.buf, n.memory(p, count)...)
		return nil
	}
	for i := range uintptr(count) {
		if err := w.value(n, unsafe.Add(p, i*n.size), at); err != nil {
			return within(fmt.Sprintf("[%d]", i), err)
		}
		if !w.fits(0) { // big numbers can share their digits too
			return errLarge
		}
	}
	return nil
}

func (w *writer) entries(n *node, m reflect.Value, at trail) error {
	key, elem := reflect.New(n.key.typ), reflect.New(n.elem.typ)
	inKey := at
	inKey.key = true
	for entry := m.MapRange(); entry.Next(); {
		key.Elem().SetIterKey(entry)
		if err := w.value(n.key, key.UnsafePointer(), inKey); err != nil {
			return within("[key]", err)
		}
		elem.Elem().SetIterValue(entry)
		if err := w.value(n.elem, elem.UnsafePointer(), at); err != nil {
			return within("[]", err) // the key is the user's data, and errors get logged
		}
		if !w.fits(0) {
			return errLarge
		}
	}
	return nil
}

func (w *writer) count(length int, isNil bool) {
	if isNil {
		w.byte(0)
	} else {
		w.buf = binary.AppendUvarint(w.buf, uint64(length)+1)
	}
}

func (w *writer) string(s string) {
	w.buf = binary.AppendUvarint(w.buf, uint64(len(s)))
	w.buf = append(w.buf, s...)
}

func (w *writer) byte(b byte)     { w.buf = append(w.buf, b) }
func (w *writer) uint32(v uint32) { w.buf = binary.LittleEndian.AppendUint32(w.buf, v) }
func (w *writer) uint64(v uint64) { w.buf = binary.LittleEndian.AppendUint64(w.buf, v) }

// at returns the value at p, settable even if it is an unexported field.
func (n *node) at(p unsafe.Pointer) reflect.Value { return reflect.NewAt(n.typ, p).Elem() }

// memory returns the bytes of the count flat values at p.
func (n *node) memory(p unsafe.Pointer, count int) []byte {
	return unsafe.Slice((*byte)(p), count*n.least)
}
