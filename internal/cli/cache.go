package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
)

func newCache(server *serverFlags) *cobra.Command {
	group, asJSON := newGroup("cache", "Show caches' counts and entries, and invalidate them")
	for _, cmd := range []*cobra.Command{newCacheStats(server, asJSON), newCacheGet(server, asJSON), newCacheInvalidate(server, asJSON)} {
		cmd.Args, cmd.ValidArgsFunction = cobra.MatchAll(cmd.Args, noneEmpty), completeName(server.cacheNames)
		group.AddCommand(cmd)
	}
	return group
}

// noneEmpty catches a shell variable that was never set.
func noneEmpty(_ *cobra.Command, args []string) error {
	if slices.Contains(args, "") {
		return errors.New("a name, key, tag or id is empty")
	}
	return nil
}

// caches is the caches of a prefix.
type caches struct {
	*cache.Inspector
	client *redlatch.Client
}

func newCaches(client *redlatch.Client) (caches, error) {
	inspector, err := cache.NewInspector(client)
	return caches{inspector, client}, err
}

// mustHave refuses a name that nobody has used. To invalidate such a cache would succeed, and would make its hashes,
// which never expire.
func (c caches) mustHave(ctx context.Context, name string) error {
	reports, err := c.Reports(ctx)
	if err != nil || slices.Contains(namesIn(reports), name) {
		return err
	}
	if exists, err := c.Exists(ctx, name); exists || err != nil {
		return err
	}
	return fmt.Errorf("there is no cache named %q; %s", name, otherCaches(reports))
}

func namesIn(reports []cache.Report) (names []string) {
	for _, r := range reports {
		names = append(names, r.Cache)
	}
	return slices.Compact(names)
}

// otherCaches says where to look for a cache that was not found.
func otherCaches(reports []cache.Report) string {
	const prefixHint = "--prefix picks another prefix"
	names := namesIn(reports)
	if len(names) == 0 {
		return prefixHint
	}
	for i, name := range names {
		names[i] = cell(name)
	}
	return "processes report " + strings.Join(names, ", ") + ", and " + prefixHint
}

// cacheNames returns the names of the caches that processes report.
func (f *serverFlags) cacheNames(ctx context.Context) (names []string) {
	_ = inspect(ctx, f, newCaches, func(c caches) error { // a shell has no place for an error
		reports, err := c.Reports(ctx)
		names = namesIn(reports)
		return err
	})
	return names
}
