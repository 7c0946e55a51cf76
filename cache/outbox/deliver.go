package outbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch/cache"
)

// deliver applies committed rows in as few calls as it can. Invalidations are harmless to repeat and to reorder, which is
// why relays need no locks or claims. After an error, none of the rows counts as delivered.
func deliver(ctx context.Context, c Cache, rows []row) error {
	merged := map[kind][]string{}
	for _, r := range rows {
		names, ok := r.unpack()
		if !ok {
			return fmt.Errorf("outbox: the row with id %q is damaged; clear the cache %q, and then delete the row", r.id, c.Name())
		}
		merged[r.kind] = append(merged[r.kind], names...)
	}
	if _, all := merged[kindClear]; all { // which covers the other rows, since they were committed before it is applied
		return c.Clear(ctx)
	}
	if err := inChunks(ctx, c.Invalidate, merged[kindKeys]); err != nil {
		return err
	}
	return inChunks(ctx, c.InvalidateTags, merged[kindTags])
}

func inChunks(ctx context.Context, invalidate func(context.Context, ...string) error, names []string) error {
	slices.Sort(names)
	for chunk := range slices.Chunk(slices.Compact(names), cache.MaxKeys) {
		if err := invalidate(ctx, chunk...); err != nil {
			return err
		}
	}
	return nil
}
