package outbox

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/cache"
)

// kind says what a row invalidates.
type kind string

const (
	kindKeys  kind = "keys"
	kindTags  kind = "tags"
	kindClear kind = "clear"
)

// maxRowBytes keeps a row within MySQL's BLOB, and bounds the memory of a batch.
const maxRowBytes = 32 << 10

// row is an invalidation of one cache. It is never changed once written.
type row struct {
	id    string
	kind  kind
	names []byte // each key or tag as <length>:<bytes>
}

// newID returns an id that is never used again, so a slow relay cannot delete a later row in place of the one that it
// delivered. A counter in the database can repeat after a restart or a failover. The time in front only keeps the index
// compact: nothing depends on the order of ids.
func newID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMicro())<<8)
	rand.Read(id[7:])
	return hex.EncodeToString(id[:])
}

// pack returns the rows for one call, or an error if any name is one that a cache would refuse.
func pack(k kind, names []string) ([]row, error) {
	if k == kindClear {
		return []row{{id: newID(), kind: k, names: []byte{}}}, nil // drivers take nil for NULL
	}
	var rows []row
	for i, name := range names {
		if !validLength(len(name)) {
			return nil, fmt.Errorf("outbox: %s[%d] has %d bytes; use 1 to %d", k, i, len(name), cache.MaxKeyLength)
		}
		length := strconv.Itoa(len(name)) + ":"
		if len(rows) == 0 || len(rows[len(rows)-1].names)+len(length)+len(name) > maxRowBytes {
			rows = append(rows, row{id: newID(), kind: k})
		}
		last := &rows[len(rows)-1]
		last.names = append(append(last.names, length...), name...)
	}
	return rows, nil
}

// unpack returns the row's keys or tags, and false if pack cannot have made the row.
func (r row) unpack() (names []string, ok bool) {
	if r.kind != kindKeys && r.kind != kindTags {
		return nil, r.kind == kindClear && len(r.names) == 0
	}
	for rest := r.names; len(rest) > 0; {
		digits, tail, _ := bytes.Cut(rest, []byte(":"))
		length, err := strconv.Atoi(string(digits))
		if err != nil || !validLength(length) || length > len(tail) {
			return nil, false
		}
		names, rest = append(names, string(tail[:length])), tail[length:]
	}
	return names, len(names) > 0
}

func validLength(length int) bool { return length > 0 && length <= cache.MaxKeyLength }
