// Package locktest is the contract of package lock: one suite that runs on every kind of lock and every back end.
// It uses only Locker and Hold.
package locktest

import (
	"cmp"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/lock"
)

// Feature is a set of things that a back end may lack.
type Feature uint

// Asking a back end for one that it lacks must give errors.ErrUnsupported.
const (
	Readers Feature = 1 << iota
	Fair
	Semaphore
	AtLeast
	Takeover
	Downgrade
	Export
)

// Lease is the lease of the cases that wait for none to run out, and the longest that the suite asks for.
const Lease = 9 * time.Second

// BackEnd is where locks are kept.
type BackEnd struct {
	// Open returns a separate client of the same servers, which is cleaned up with t and is granted locks at once.
	// It is called from several goroutines.
	Open  func(t *testing.T) Process
	Lacks Feature
	// ShortLease is the shortest lease that is reliable here. The default is 1.5 s.
	ShortLease time.Duration
	// Lags says that a call may return before all servers have heard of it, so a free lock may seem busy for a moment.
	Lags bool
}

// Process is one client, as a separate process would have.
type Process struct {
	Locker func(lock.Config) (*lock.Locker, error)
	Close  func() error
}

// Run checks the whole contract. It takes a little over three short leases.
func Run(t *testing.T, b BackEnd) {
	t.Helper()
	s := newSuite(t, b)
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, c := range slowCases {
		wg.Go(func() { s.run(t, c) })
	}
	s.runQuick(t)
}

// RunQuick checks the part of the contract that waits for no lease.
func RunQuick(t *testing.T, b BackEnd) {
	t.Helper()
	newSuite(t, b).runQuick(t)
}

// suite has the two processes that cases share. Each case has names of its own.
type suite struct {
	BackEnd
	a, b Process
}

func newSuite(t *testing.T, b BackEnd) *suite {
	t.Helper()
	b.ShortLease = cmp.Or(b.ShortLease, 1500*time.Millisecond)
	return &suite{BackEnd: b, a: b.Open(t), b: b.Open(t)}
}

type contractCase struct {
	name  string
	needs Feature
	check func(t *testing.T, s *suite)
}

func (s *suite) has(features Feature) bool { return s.Lacks&features == 0 }

func (s *suite) run(t *testing.T, c contractCase) {
	if s.has(c.needs) {
		t.Run(c.name, func(t *testing.T) { c.check(t, s) })
	}
}

func (s *suite) runQuick(t *testing.T) {
	for _, c := range quickCases {
		s.run(t, c)
	}
}
