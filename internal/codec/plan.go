package codec

import (
	"encoding/binary"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"
)

// op is a way to write and read a value. The writer and the reader switch on it, rather than call closures, so that
// their state stays on the stack.
type op uint8

const (
	opBool op = iota
	op8
	op16
	op32
	op64
	opInt
	opUint
	opString
	opArray
	opStruct
	opPointer
	opSlice
	opMap
	opAny
	opNil   // can be stored only while nil
	opEmpty // has nothing worth storing
	opTime
	opLocation
	opAddr
	opDigits
	opBigFloat
)

var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// node is the plan for one type.
type node struct {
	op    op
	flat  bool    // its memory is its encoding, and every bit pattern is valid
	size  uintptr // in memory
	least int     // the fewest bytes that it encodes to; never 0, so input bounds every count
	count int     // of an array

	key, elem *node
	fields    []field

	typ   reflect.Type
	label string // what the fingerprint knows of it, apart from its parts
}

type field struct {
	*node
	offset uintptr
	name   string // with a leading dot
}

type planner struct {
	nodes map[reflect.Type]*node
	// Types behind a pointer, slice or map wait here. A recursive type then never meets its own node half built.
	pending []reference
}

type reference struct {
	target **node
	typ    reflect.Type
	path   string
}

// plan returns the node for t, and every node that it leads to.
func plan(t reflect.Type) (root *node, nodes []*node, err error) {
	p := planner{nodes: map[reflect.Type]*node{}, pending: []reference{{&root, t, ""}}}
	for len(p.pending) > 0 {
		next := p.pending[0]
		p.pending = p.pending[1:]
		if *next.target, err = p.node(next.typ, next.path); err != nil {
			return nil, nil, err
		}
	}
	return root, slices.Collect(maps.Values(p.nodes)), nil
}

func (p *planner) node(t reflect.Type, path string) (*node, error) {
	if n := p.nodes[t]; n != nil {
		return n, nil
	}
	n := &node{typ: t, size: t.Size(), least: 1, label: t.Kind().String()}
	p.nodes[t] = n
	if op, ok := libraryOp(t); ok {
		n.op, n.label = op, libraryLabels[op]
		return n, nil
	}
	if boundToProcess(t) {
		return nil, within(path, fmt.Errorf("a %v has meaning only in the process that made it", t))
	}
	switch t.Kind() {
	case reflect.Bool:
		n.op = opBool
	case reflect.Int8, reflect.Uint8:
		n.number(op8, 1)
	case reflect.Int16, reflect.Uint16:
		n.number(op16, 2)
	case reflect.Int32, reflect.Uint32, reflect.Float32:
		n.number(op32, 4)
	case reflect.Int64, reflect.Uint64, reflect.Float64:
		n.number(op64, 8)
	case reflect.Int:
		n.number(opInt, 8)
	case reflect.Uint, reflect.Uintptr:
		n.number(opUint, 8)
	case reflect.Complex64:
		return n, p.array(n, reflect.TypeFor[[2]float32](), path)
	case reflect.Complex128:
		return n, p.array(n, reflect.TypeFor[[2]float64](), path)
	case reflect.String:
		n.op = opString
	case reflect.Array:
		return n, p.array(n, t, path)
	case reflect.Struct:
		return n, p.structure(n, path)
	case reflect.Pointer:
		n.op = opPointer
		p.pending = append(p.pending, reference{&n.elem, t.Elem(), path})
	case reflect.Slice:
		n.op = opSlice
		p.pending = append(p.pending, reference{&n.elem, t.Elem(), path + "[]"})
	case reflect.Map:
		n.op = opMap
		p.pending = append(p.pending, reference{&n.key, t.Key(), path + "[key]"}, reference{&n.elem, t.Elem(), path + "[]"})
	default:
		n.op = opNil
		if t.Kind() == reflect.Interface && t.NumMethod() == 0 {
			n.op, n.label = opAny, "any"
		}
	}
	return n, nil
}

func (n *node) number(op op, width int) {
	n.op, n.least = op, width
	n.flat = width == 1 || littleEndian && int(n.size) == width
}

func (p *planner) array(n *node, t reflect.Type, path string) (err error) {
	n.op, n.count = opEmpty, t.Len()
	n.label += strconv.Itoa(n.count)
	if n.count == 0 {
		return nil
	}
	if n.elem, err = p.node(t.Elem(), path+"[]"); err != nil {
		return err
	}
	n.op, n.flat, n.least = opArray, n.elem.flat, n.count*n.elem.least
	return nil
}

func (p *planner) structure(n *node, path string) error {
	least, flat := 0, true
	for f := range n.typ.Fields() {
		if f.Name == "_" {
			continue
		}
		name := "." + f.Name
		part, err := p.node(f.Type, path+name)
		if err != nil {
			return err
		}
		n.fields = append(n.fields, field{part, f.Offset, name})
		n.label += name
		least, flat = least+part.least, flat && part.flat
	}
	n.op = opEmpty
	if least > 0 {
		n.op, n.least, n.flat = opStruct, least, flat && least == int(n.size)
	}
	return nil
}

// fingerprint hashes the structure of a type. Each round hashes every node's label with its parts' hashes from the round
// before, until that tells no more nodes apart. Numbering the nodes instead would depend on whether equal parts share a
// named type, and spelling the type out takes exponential time for models that refer to each other.
func fingerprint(root *node, nodes []*node) uint64 {
	var hashes map[*node]uint64
	for distinct := 0; ; {
		next := make(map[*node]uint64, len(nodes))
		for _, n := range nodes {
			parts := []uint64{hashes[n.key], hashes[n.elem]}
			for _, f := range n.fields {
				parts = append(parts, hashes[f.node])
			}
			next[n] = hash(n.label, parts)
		}
		all := slices.Compact(slices.Sorted(maps.Values(next)))
		if len(all) <= distinct {
			return hash("", append(all, next[root], version))
		}
		hashes, distinct = next, len(all)
	}
}

func hash(label string, parts []uint64) uint64 {
	b := append([]byte(label), 0)
	for _, part := range parts {
		b = binary.LittleEndian.AppendUint64(b, part)
	}
	return xxh3.Hash(b)
}
