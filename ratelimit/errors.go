package ratelimit

import (
	"errors"
	"fmt"

	"github.com/redlatch/redlatch"
)

// ErrExceedsBurst means that a call asked for more permits than a key can ever have at once, so waiting would not help.
var ErrExceedsBurst = errors.New("ratelimit: more permits than the burst")

var (
	errTimeout = fmt.Errorf("%w: it has not answered within Config.RedisTimeout", redlatch.ErrUnavailable)

	errForeign = errors.New("ratelimit: the Redis key for this key holds other data or another format; " +
		"use another limiter name, or upgrade Redlatch")
	errReply = errors.New("ratelimit: Redis sent a reply of an unknown form")
)

// inDoubt marks the error of a request that Redis may have carried out.
func inDoubt(err error) error { return fmt.Errorf("%w (the call may have taken effect)", err) }
