package stock

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/lease"
)

// tendSample is how many known items a round looks at without a reason, to find those that were removed or are not listed.
const tendSample = 100

// tend does what no caller may be there to do. No promise of exact stock depends on it.
func (s *Shelf) tend(ctx context.Context) {
	cursor := "0"
	// Callers meet the same errors, and the next round tries again.
	lease.Every(ctx, s.client.Settings().MaxLease/3, func() {
		reply, page, next, err := s.survey(ctx, cursor)
		if err != nil {
			return
		}
		cursor = next
		all, due := s.knownItems(reply.now)
		sample := all[:min(len(all), tendSample)]
		if !reply.paused() || s.store != nil {
			all = sample
		}
		_, _ = s.vouch(ctx, all...)
		ids := slices.Concat(page, due, sample)
		slices.Sort(ids)
		_ = each(ctx, slices.Compact(ids), func(ctx context.Context, _ int, id string) error {
			s.tendItem(ctx, id)
			return nil
		})
	})
}

// tendItem looks at an item, which reclaims its lapsed holds, and starts overdue commits and the relay of its events. It leaves an
// item that is claimed or being rebuilt, which would hold up the others.
func (s *Shelf) tendItem(ctx context.Context, id string) {
	for {
		lines, _, err := s.send(ctx, verbLook, line{item: id})
		if err != nil {
			return
		}
		switch r := lines[0].report; {
		case r.overdue():
			continue
		case r.status == absent, r.status == stopped && s.store != nil:
			s.fly(s.mending, id, s.revive)
		case (r.status == live || r.status == stopped) && r.finished() && !r.hasEvents():
			_ = s.remove(ctx, id, "retire")
		}
		return
	}
}

// knownItems returns the known items in no fixed order, and those that need a visit by now.
func (s *Shelf) knownItems(now int64) (all, due []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, k := range s.known {
		all = append(all, id)
		if k.due != 0 && k.due <= now {
			due = append(due, id)
		}
	}
	return all, due
}
