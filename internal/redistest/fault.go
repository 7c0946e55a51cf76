package redistest

import (
	"regexp"
	"sync"
)

// Action is what a Fault does to a request.
type Action int

// Dropping closes the connection. Holding lasts until Release, and blocks only that connection.
const (
	DropRequest Action = iota
	DropReply
	HoldRequest
	HoldReply
)

// Fault strikes one request.
type Fault struct {
	// Struck is closed when the fault has happened.
	Struck chan struct{}
	// Release lets a held request or reply go on.
	Release func()

	action   Action
	match    *regexp.Regexp
	released chan struct{}
}

// Once applies action to the next request whose bytes match pattern.
func (p *Proxy) Once(action Action, pattern string) *Fault {
	f := &Fault{action: action, match: regexp.MustCompile(pattern), Struck: make(chan struct{}), released: make(chan struct{})}
	f.Release = sync.OnceFunc(func() { close(f.released) })
	p.set(func() { p.faults = append(p.faults, f) })
	return f
}

// strike carries out a fault, and returns whether the bytes go on.
func (p *Proxy) strike(l *link, f *Fault) bool {
	close(f.Struck)
	if f.action == DropRequest || f.action == DropReply {
		l.close()
		return false
	}
	p.await(f.released)
	return true
}
