package lock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/keyspace"
)

// Inspector shows who holds and waits for the locks of a prefix, in any process, and can take a lock away.
// What happens among the goroutines of one client shows up to 100 ms late.
type Inspector struct{ tables *tables }

// NewInspector returns an Inspector. It does no I/O.
func NewInspector(client *redlatch.Client) (*Inspector, error) {
	t, err := tablesOf(client)
	if err != nil {
		return nil, err
	}
	return &Inspector{tables: t}, nil
}

// List returns every lock that is held or waited for, sorted by name. It reads in small pages, so it is gentle on Redis
// but no snapshot.
func (in *Inspector) List(ctx context.Context) ([]Status, error) {
	found := findings{}
	for shard := range keyspace.Shards {
		if _, err := in.read(ctx, shard, "", found); err != nil {
			return nil, err
		}
	}
	list := make([]Status, 0, len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		list = append(list, found[name].sorted())
	}
	return list, nil
}

// Show returns the status of one lock, which may be free.
func (in *Inspector) Show(ctx context.Context, name string) (Status, error) {
	if err := checkName(name); err != nil {
		return Status{}, err
	}
	found := findings{}
	pause, err := in.read(ctx, keyspace.ShardOf(name), lockField(name), found)
	if err != nil {
		return Status{}, err
	}
	return cmp.Or(found[name], &Status{Name: name, Pause: pause}).sorted(), nil
}

// ForceRelease takes the lock from its present holders, and returns the first of them, or [ErrNotHeld]. It also ends a
// lock that is kept for AtLeast.
//
// There are never two holders: the hold's context ends with [ErrLost], and the lock passes on when the holder unlocks or
// its lease ends. ForceRelease waits for that. If ctx ends first, the release may still take effect.
// The holder of a damaged record is unknown, so removing one takes a MaxLease.
func (in *Inspector) ForceRelease(ctx context.Context, name string) (Holder, error) {
	status, err := in.Show(ctx, name)
	if err != nil {
		return Holder{}, err
	}
	var holder, last Holder
	switch {
	case status.Holder != nil:
		holder, last = *status.Holder, *status.Holder
	case len(status.Sharers) > 0:
		holder, last = status.Sharers[0], status.Sharers[len(status.Sharers)-1]
	case !status.Damaged:
		return Holder{}, ErrNotHeld
	}
	for {
		call := in.tables.callOn(revokeScript, keyspace.ShardOf(name)).Text(lockField(name)).Int(last.granted)
		reply, err := callScript(ctx, in.tables.client, call, writesOnce)
		if err != nil || reply[0] == "0" {
			return holder, err
		}
		select {
		case <-ctx.Done():
			return holder, ctx.Err()
		case <-time.After(pollInterval / 2):
		}
	}
}

// Keys returns the Redis keys in which the prefix keeps its locks. Deleting them while a lock is held breaks exclusion.
func (in *Inspector) Keys() []string { return slices.Clone(in.tables.keys[:]) }

// read adds the entries of one lock, or with an empty field of the whole table, and returns what is left of a pause.
func (in *Inspector) read(ctx context.Context, shard int, field string, found findings) (pause time.Duration, err error) {
	for cursor, seen := "0", map[string]bool{}; !seen[cursor]; {
		seen[cursor] = true
		call := in.tables.callOn(inspectScript, shard).Text(field).Text(cursor)
		reply, err := callScript(ctx, in.tables.client, call, onlyReads)
		if err != nil {
			return 0, err
		}
		cursor, pause = reply[0], parseMicros(reply[1])
		for row := range slices.Chunk(reply[2:], rowLength) {
			found.add(row, pause)
		}
	}
	return pause, nil
}
