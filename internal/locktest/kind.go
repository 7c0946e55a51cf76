package locktest

import (
	"context"

	"github.com/redlatch/redlatch/lock"
)

// Kind is a kind of lock: two ways to take a name, which exclude each other.
type Kind struct {
	Name          string
	Needs         Feature
	Config        lock.Config
	First, Second func(*lock.Locker) Taker
}

// Taker takes a name in one way.
type Taker struct {
	Lock, Try func(ctx context.Context, name string) (*lock.Hold, error)
	Do        func(ctx context.Context, name string, work func(context.Context) error) error
	Share     Share
}

// Kinds has every kind of lock.
var Kinds = []Kind{
	{Name: "mutex", First: Writer, Second: Writer},
}

// Writer takes a name for itself.
func Writer(l *lock.Locker) Taker { return Taker{Lock: l.Lock, Try: l.TryLock, Do: l.Do} }
