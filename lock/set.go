package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxNames is the most names that one call may give.
const MaxNames = 10000

// Set is the locks of one piece of work, such as a transaction. Names may repeat, and one that is in both lists is written.
type Set struct {
	Read, Write []string
}

// wants returns each name once, sorted.
func (s Set) wants() ([]want, error) {
	count := len(s.Read) + len(s.Write)
	if count == 0 {
		return nil, errors.New("lock: there are no names; give at least one")
	}
	if count > MaxNames {
		return nil, fmt.Errorf("lock: there are %d names; give at most %d", count, MaxNames)
	}
	wants := make([]want, 0, count)
	for _, name := range s.Write {
		wants = append(wants, want{name, writer})
	}
	for _, name := range s.Read {
		wants = append(wants, want{name, reader})
	}
	return sortedOnce(wants), nil
}

// sortedOnce keeps the first want of each name.
func sortedOnce(wants []want) []want {
	slices.SortStableFunc(wants, func(a, b want) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(wants, func(a, b want) bool { return a.name == b.name })
}

// LockAll is Lock for several names at once: all or nothing, and free of deadlock in whatever order callers give them.
// The hold has one token, which is higher than every earlier one of each name. It is lost as soon as any name is.
func (l *Locker) LockAll(ctx context.Context, names ...string) (*Hold, error) {
	return l.LockSet(ctx, Set{Write: names})
}

// TryLockAll is LockAll without the wait: it returns [ErrLocked] if any of the locks is held or waited for.
func (l *Locker) TryLockAll(ctx context.Context, names ...string) (*Hold, error) {
	return l.TryLockSet(ctx, Set{Write: names})
}

// LockSet is LockAll for names of which some are only read.
func (l *Locker) LockSet(ctx context.Context, set Set) (*Hold, error) {
	return l.acquireSet(ctx, waiting, set)
}

// TryLockSet is LockSet without the wait.
func (l *Locker) TryLockSet(ctx context.Context, set Set) (*Hold, error) {
	return l.acquireSet(ctx, trying, set)
}

// DoSet is Do for a Set.
func (l *Locker) DoSet(ctx context.Context, set Set, work func(ctx context.Context) error) error {
	wants, err := set.wants()
	if err != nil {
		return err
	}
	return l.do(ctx, work, wants...)
}

func (l *Locker) acquireSet(ctx context.Context, c call, set Set) (*Hold, error) {
	wants, err := set.wants()
	if err != nil {
		return nil, err
	}
	return l.acquire(ctx, c, wants...)
}
