package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/cache"
)

func newCacheInvalidate(server *serverFlags, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "invalidate NAME [KEY...]",
		Short: "Remove keys, tagged values or everything from a cache",
		Long: `Remove keys, tagged values or everything from a cache.

This command waits until every process has dropped them from memory, except those
that have set MaxStaleness.`,
	}
	var request invalidation
	cmd.Flags().StringArrayVar(&request.Tags, "tag", []string{}, "remove the values with this `tag`; may be repeated")
	cmd.Flags().BoolVar(&request.All, "all", false, "remove every key")
	cmd.Args = cobra.MatchAll(cobra.MinimumNArgs(1), func(cmd *cobra.Command, args []string) error {
		request.Name, request.Keys = args[0], args[1:]
		switch named := len(request.Keys)+len(request.Tags) > 0; {
		case request.All && named:
			return errors.New("--all takes no keys or tags")
		case !request.All && !named:
			return errors.New("nothing to invalidate; give keys, --tag or --all")
		}
		return noneEmpty(cmd, request.Tags)
	})
	cmd.RunE = action(exitFailed, func(cmd *cobra.Command, _ []string) error {
		return inspect(cmd.Context(), server, newCaches, func(c caches) error {
			if err := c.invalidate(cmd.Context(), request); err != nil {
				return err
			}
			return render(os.Stdout, request, *asJSON)
		})
	})
	return cmd
}

// invalidation is a request, and once it is carried out its own view.
type invalidation struct {
	Name string   `json:"name"`
	Keys []string `json:"keys"`
	Tags []string `json:"tags"`
	All  bool     `json:"all"`
}

func (c caches) invalidate(ctx context.Context, request invalidation) error {
	if err := c.mustHave(ctx, request.Name); err != nil {
		return err
	}
	// An invalidation reads no value, so any type will do. With a tier in memory, others would wait for this process.
	target, err := cache.New(c.client, request.Name, cache.Config[[]byte]{DisableLocal: true})
	if err == nil && request.All {
		err = target.Clear(ctx)
	}
	if err == nil && len(request.Keys) > 0 {
		err = target.Invalidate(ctx, request.Keys...)
	}
	if err == nil && len(request.Tags) > 0 {
		err = target.InvalidateTags(ctx, request.Tags...)
	}
	return err
}

func (v invalidation) text() []string {
	var parts []string
	count := func(items []string, noun string) {
		if len(items) == 1 {
			parts = append(parts, "the "+noun+" "+cell(items[0]))
		} else if len(items) > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", len(items), noun))
		}
	}
	count(v.Keys, "key")
	count(v.Tags, "tag")
	if v.All {
		parts = append(parts, "every key")
	}
	return []string{fmt.Sprintf("Invalidated %s in %s.", strings.Join(parts, " and "), cell(v.Name))}
}
