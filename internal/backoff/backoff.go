// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Length is the pause after that many earlier ones: between half and all of first doubled so often, and at most longest.
// The spread makes processes that start together drift apart.
func Length(first, longest time.Duration, earlier int) time.Duration {
	length := longest
	if first <= longest>>earlier {
		length = first << earlier
	}
	return length - rand.N(length/2+1) //nolint:gosec // jitter needs no secrecy
}

// Pause is a series of pauses of such lengths.
type Pause struct {
	First, Longest time.Duration
	count          int
}

// Reset starts the series again.
func (p *Pause) Reset() { p.count = 0 }

// Next returns the length of the next pause.
func (p *Pause) Next() time.Duration {
	p.count++
	return Length(p.First, p.Longest, p.count-1)
}

// Wait makes the next pause, and returns false if ctx ends first.
func (p *Pause) Wait(ctx context.Context) bool {
	select {
	case <-time.After(p.Next()):
		return true
	case <-ctx.Done():
		return false
	}
}
