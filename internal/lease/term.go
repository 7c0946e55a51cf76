// Package lease is the holder's side of a lease: how long it may be trusted, and when to act on it. It reads only the
// monotonic clock.
package lease

import "time"

// Instant is a reading of the monotonic clock. It is always positive, so zero can mean "never".
type Instant time.Duration

var origin = time.Now().Add(-time.Second)

// Now reads the clock.
func Now() Instant { return Instant(time.Since(origin)) }

// Add returns the instant d later.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

// Time returns t as a time.Time with a monotonic reading.
func (t Instant) Time() time.Time { return origin.Add(time.Duration(t)) }

// Term is a lease that the server has confirmed. It counts from when the request was sent, which is before the server
// started its own count however slow the network was.
type Term struct {
	Sent   Instant
	Length time.Duration
}

// RenewAt is when to ask for the next term.
func (t Term) RenewAt() Instant { return t.Sent.Add(t.Length / 3) }

// StaleAt is when a grant that is still on its way has too little left to be renewed in time.
func (t Term) StaleAt() Instant { return t.Sent.Add(t.Length / 2) }

// TrustedUntil is when the holder must give up. The margin covers late timers and clock drift, and lets work wind down.
func (t Term) TrustedUntil() Instant { return t.Sent.Add(t.Length - t.Length/5) }

// End is the earliest that the server may give the lease to another.
func (t Term) End() Instant { return t.Sent.Add(t.Length) }

// Shortest is the shortest lease on offer. Below it, the margin is within the jitter of a busy machine's timers.
const Shortest = 100 * time.Millisecond
