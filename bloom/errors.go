package bloom

import (
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
)

// ErrRebuilding means that Rebuild did nothing, because another is at work on this filter, in this process or another.
// One whose process has died is in the way for about a MaxLease.
var ErrRebuilding = errors.New("bloom: another rebuild of this filter is running")

var (
	errInterrupted = fmt.Errorf("%w: it may have lost writes during the rebuild, or heard nothing from it for a lease; "+
		"call Rebuild again", redlatch.ErrUnavailable)

	errForeign = errors.New("bloom: a key of this filter holds other data or another format; use another name, or upgrade Redlatch")
	errReply   = errors.New("bloom: Redis sent a reply of an unknown form")
)
