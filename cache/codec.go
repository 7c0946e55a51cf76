package cache

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/klauspost/compress/s2"
)

// Codec turns values into bytes and back. It must be safe for concurrent use.
type Codec[V any] interface {
	Marshal(value V) ([]byte, error)
	// Unmarshal may keep data. After an error the stored value counts as a miss.
	Unmarshal(data []byte) (V, error)
}

// JSON is a Codec on encoding/json. Its values can be read by the command, and survive the addition of a field.
type JSON[V any] struct{}

// Marshal calls json.Marshal.
func (JSON[V]) Marshal(value V) ([]byte, error) { return json.Marshal(value) }

// Unmarshal calls json.Unmarshal.
func (JSON[V]) Unmarshal(data []byte) (value V, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// coder is the shape of the default codec, which copies nothing that it need not.
type coder[V any] interface {
	Append(dst []byte, value *V) ([]byte, error)
	Decode(data string, value *V) error
}

// plugged is the coder for a user's Codec.
type plugged[V any] struct{ codec Codec[V] }

func (p plugged[V]) Append(dst []byte, value *V) ([]byte, error) {
	data, err := p.codec.Marshal(*value)
	return append(dst, data...), err
}

func (p plugged[V]) Decode(data string, value *V) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("panic: %v", reason)
		}
	}()
	*value, err = p.codec.Unmarshal([]byte(data))
	return err
}

const (
	compressFrom = 2048
	// keepBuffers is the size above which a body's buffers are left to the garbage collector.
	keepBuffers = 1 << 20
)

// body is what an entry holds beside its head. It lives in buffers that are used again after done.
type body struct {
	tags          string
	plain, packed []byte
	packing       packing
	scratch       []byte
}

var bodies = sync.Pool{New: func() any { return new(body) }}

func newBody() *body {
	b, _ := bodies.Get().(*body)
	b.tags, b.plain, b.packed, b.packing = "", b.plain[:0], nil, packingNone
	return b
}

func (b *body) done() {
	if cap(b.plain) <= keepBuffers {
		bodies.Put(b)
	}
}

// pack sets packed, to the compressed bytes if that saves an eighth.
func (b *body) pack(compress bool) {
	b.packed = b.plain
	if compress && len(b.plain) >= compressFrom {
		//nolint:staticcheck // MinLZ, which supersedes S2, has no block above 8 MiB, and a value may be larger.
		if b.scratch = s2.Encode(b.scratch[:cap(b.scratch)], b.plain); len(b.scratch) <= len(b.plain)-len(b.plain)/8 {
			b.packed, b.packing = b.scratch, packingS2
		}
	}
}

// unpack returns an entry's payload as the codec wrote it.
func (e entry) unpack(limit int) (string, error) {
	payload := e.payload()
	if e.packing() == packingNone {
		return payload, nil
	}
	packed := unsafe.Slice(unsafe.StringData(payload), len(payload)) //nolint:gosec // s2 only reads it.
	if size, err := s2.DecodedLen(packed); err != nil || size > limit || e.packing() != packingS2 {
		return "", errors.New("cache: a stored value is damaged, or above the limit on size")
	}
	plain, err := s2.Decode(nil, packed)
	return unsafe.String(unsafe.SliceData(plain), len(plain)), err //nolint:gosec // Nobody else has it.
}
