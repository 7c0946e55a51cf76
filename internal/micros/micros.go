// Package micros stores an optional time as microseconds since 1970, with 0 for the zero time.
package micros

import "time"

// Of returns the number for a time.
func Of(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// Time returns the time for a number.
func Time(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.UnixMicro(n)
}
