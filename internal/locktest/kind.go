package locktest

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/redlatch/redlatch/lock"
)

// Kind is a kind of lock: two ways to take a name, which exclude each other.
type Kind struct {
	Name          string
	Needs         Feature
	Config        lock.Config
	First, Second Way
}

// Kinds has every kind of lock.
var Kinds = []Kind{
	{Name: "mutex", First: Writer, Second: Writer},
	{Name: "fair", Needs: Fair, Config: lock.Config{Fair: true}, First: Writer, Second: Writer},
	{Name: "re-entrant", Config: lock.Config{Reentrant: true}, First: Writer, Second: Writer},
	{Name: "write against read", Needs: Readers, First: Writer, Second: Reader},
	{Name: "read against write", Needs: Readers, First: Reader, Second: Writer},
	{Name: "LockAll", First: All, Second: All},
	{Name: "LockSet", Needs: Readers, First: Mixed, Second: Mixed},
	{Name: "semaphore", Needs: Semaphore, First: Permits(3, 5), Second: Permits(3, 5)},
	{Name: "timed", Config: lock.Config{AtMost: time.Hour}, First: Writer, Second: Writer},
}

// Way is a way to take a name.
type Way func(*lock.Locker) Taker

// Taker is a Way on one Locker.
type Taker struct {
	Lock, Try func(ctx context.Context, name string) (*lock.Hold, error)
	Do        func(ctx context.Context, name string, work func(context.Context) error) error
	Share     Share
}

// Writer takes a name for itself.
func Writer(l *lock.Locker) Taker { return Taker{Lock: l.Lock, Try: l.TryLock, Do: l.Do} }

// Reader takes a name to read.
func Reader(l *lock.Locker) Taker {
	t := onSet(l, func(name string) lock.Set { return lock.Set{Read: []string{name}} })
	t.Lock, t.Try, t.Share = l.RLock, l.TryRLock, Share{Read: true}
	return t
}

// All takes a name and two companions.
func All(l *lock.Locker) Taker {
	names := func(name string) []string { return append(companions(name), name) }
	t := onSet(l, func(name string) lock.Set { return lock.Set{Write: names(name)} })
	t.Lock = func(ctx context.Context, name string) (*lock.Hold, error) { return l.LockAll(ctx, names(name)...) }
	t.Try = func(ctx context.Context, name string) (*lock.Hold, error) { return l.TryLockAll(ctx, names(name)...) }
	return t
}

// Mixed takes a name to write, and two companions to read.
func Mixed(l *lock.Locker) Taker {
	return onSet(l, func(name string) lock.Set { return lock.Set{Read: companions(name), Write: []string{name}} })
}

// companions returns two names that go with name, and mostly sort on either side of it.
func companions(name string) []string {
	sum := crc32.ChecksumIEEE([]byte(name))
	return []string{fmt.Sprint("~", sum), fmt.Sprint("!", sum)}
}

func onSet(l *lock.Locker, set func(name string) lock.Set) Taker {
	return Taker{
		Lock: func(ctx context.Context, name string) (*lock.Hold, error) { return l.LockSet(ctx, set(name)) },
		Try:  func(ctx context.Context, name string) (*lock.Hold, error) { return l.TryLockSet(ctx, set(name)) },
		Do: func(ctx context.Context, name string, work func(context.Context) error) error {
			return l.DoSet(ctx, set(name), work)
		},
	}
}

// Permits takes weight of a semaphore that has permits.
func Permits(weight, permits int64) Way {
	return func(l *lock.Locker) Taker {
		via := func(acquire func(*lock.Semaphore, context.Context, int64) (*lock.Hold, error)) func(context.Context, string) (*lock.Hold, error) {
			return func(ctx context.Context, name string) (*lock.Hold, error) {
				s, err := l.Semaphore(name, permits)
				if err != nil {
					return nil, err
				}
				return acquire(s, ctx, weight)
			}
		}
		return Taker{
			Lock: via((*lock.Semaphore).Acquire),
			Try:  via((*lock.Semaphore).TryAcquire),
			Do: func(ctx context.Context, name string, work func(context.Context) error) error {
				s, err := l.Semaphore(name, permits)
				if err != nil {
					return err
				}
				return s.Do(ctx, weight, work)
			},
			Share: Share{Weight: weight, Permits: permits},
		}
	}
}
