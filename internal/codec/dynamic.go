package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// dynamicTypes are the types that an any may hold. Their order is part of the format.
var dynamicTypes = planEach(
	"", float64(0), false, map[string]any(nil), []any(nil), json.Number(""),
	int(0), int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), uintptr(0),
	float32(0), complex64(0), complex128(0),
	[]byte(nil), []string(nil), map[string]string(nil), time.Time{}, time.Duration(0),
)

func planEach(samples ...any) []*node {
	nodes := make([]*node, len(samples))
	for i, sample := range samples {
		nodes[i], _, _ = plan(reflect.TypeOf(sample)) // none of them is refused
	}
	return nodes
}

func (w *writer) dynamic(v any, at trail) error {
	if v == nil {
		w.byte(0)
		return nil
	}
	t := reflect.TypeOf(v)
	i := slices.IndexFunc(dynamicTypes, func(n *node) bool { return n.typ == t })
	if i < 0 {
		return fmt.Errorf("an interface holds a %v, which is not one of the basic types that it may hold", t)
	}
	w.byte(byte(i + 1))
	held := reflect.New(t)
	held.Elem().Set(reflect.ValueOf(v))
	return w.value(dynamicTypes[i], held.UnsafePointer(), at)
}

func (r *reader) dynamic(depth int) any {
	tag := int(r.byte())
	if tag == 0 || !r.require(tag <= len(dynamicTypes)) {
		return nil
	}
	n := dynamicTypes[tag-1]
	held := reflect.New(n.typ)
	r.value(n, held.UnsafePointer(), depth)
	return held.Elem().Interface()
}
