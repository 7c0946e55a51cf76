// Package codec is the cache's default encoding. It gives back the Go value it was given, unexported fields included,
// and fails to decode what was stored for a type of another shape. It reads no struct tags and calls no marshalling
// methods of the caller's types, so a method promoted from an embedded field cannot hide the other fields.
//
// It does not keep the identity of pointers (two pointers to one value come back as pointers to two), spare capacity,
// a time's monotonic reading, or whether a mutex was locked. A time in a map's key must be in UTC or Local and have no
// monotonic reading, or it would not be found again. One in Local is found only by a process with the same local zone.
//
// # Format
//
// Eight bytes of fingerprint, which cover the format's version and the type's kinds, array lengths and field names,
// are followed by the value. Fixed-width numbers are little-endian. A count is a uvarint: 0 for nil, else length + 1.
//
//	bool               one byte, 0 or 1
//	number             its bits; int, uint and uintptr take 8 bytes; a complex is two floats
//	string             uvarint length, bytes
//	array, struct      the elements, or the fields not named _, in order
//	pointer            count of nil or one, value
//	slice, map         count, elements or key-value pairs (in no fixed order)
//	any                one byte, 0 for nil or 1 + the index in dynamicTypes, value
//	time.Time          8 bytes of Unix seconds, 4 of nanoseconds, zone
//	*time.Location     0 for nil, or 1 and its zone at the Unix epoch
//	zone               a zoneKind byte; unless UTC, strings name and abbreviation, 8 bytes of offset
//	big.Int's digits   count, big-endian bytes
//	big.Float          its gob form as a string, the mantissa padded to a multiple of 8 bytes
//	netip.Addr         its binary form as a string
//	without content    one zero byte: a nil func, chan or interface with methods, a mutex, an empty struct or array
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

const (
	// version must rise with any change to the format, so that values stored before it are misses.
	version = 1
	// maxDepth bounds the stack: it is the longest chain of pointers, slices and maps that a value may have.
	maxDepth = 10_000
	// maxSize is the most that Redis stores. It stops a small value whose shared parts multiply when written out.
	maxSize = 512 << 20
)

var (
	errShape   = errors.New("codec: the value was stored for a type of another shape")
	errCorrupt = errors.New("codec: the stored value is corrupt or truncated")
)

// Codec encodes and decodes values of type V. It is safe for concurrent use.
type Codec[V any] struct {
	root        *node
	fingerprint uint64
}

// For returns the codec for V, or an error that names a part of V that no copy could stand in for.
func For[V any]() (*Codec[V], error) {
	t := reflect.TypeFor[V]()
	root, nodes, err := plan(t)
	if err == nil && root.op == opNil {
		err = errors.New("only a nil one could be stored")
	}
	if err != nil {
		return nil, explain(t, err)
	}
	return &Codec[V]{root: root, fingerprint: fingerprint(root, nodes)}, nil
}

// Append appends the encoding of *v to dst. With an error it returns dst at its old length.
func (c *Codec[V]) Append(dst []byte, v *V) ([]byte, error) {
	w := writer{buf: binary.LittleEndian.AppendUint64(dst, c.fingerprint), limit: int64(len(dst)) + maxSize}
	if err := w.value(c.root, unsafe.Pointer(v), trail{}); err != nil {
		return dst, explain(c.root.typ, err)
	}
	return w.buf, nil
}

// Decode fills *v, which must be zero, and leaves it zero with an error. Strings in *v may share memory with data;
// nothing mutable is shared with data or with another decoded value.
func (c *Codec[V]) Decode(data string, v *V) error {
	r := reader{data: data, budget: len(data)}
	if r.uint64() != c.fingerprint {
		r.fail(errShape)
		return r.err
	}
	r.value(c.root, unsafe.Pointer(v), 0)
	r.require(r.data == "")
	if r.err != nil {
		*v = *new(V)
	}
	return r.err
}

// Shareable reports whether a plain copy of a V shares no mutable memory with the original.
func Shareable[V any]() bool { return shareable(reflect.TypeFor[V]()) }

func shareable(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return t.Len() == 0 || shareable(t.Elem())
	case reflect.Struct:
		if op, ok := libraryOp(t); ok && (op == opTime || op == opAddr) {
			return true
		}
		for f := range t.Fields() {
			if !shareable(f.Type) {
				return false
			}
		}
	}
	return true
}

// pathError says where in a value or a type an error arose.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Error() string { return e.path + ": " + e.err.Error() }
func (e *pathError) Unwrap() error { return e.err }

// within puts step before the path of err. Of a very long path it keeps the end, which names the field at fault.
func within(step string, err error) error {
	inner, ok := errors.AsType[*pathError](err)
	if !ok {
		return &pathError{path: step, err: err}
	}
	if len(inner.path) < 200 {
		inner.path = step + inner.path
	} else if inner.path[:3] != "..." {
		inner.path = "..." + inner.path
	}
	return inner
}

func explain(t reflect.Type, err error) error {
	return fmt.Errorf("codec: cannot store %v%w; set Config.Codec", t, within("", err))
}
