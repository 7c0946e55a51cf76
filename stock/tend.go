package stock

import (
	"context"
	"slices"
	"time"
)

// tendSample is how many known items a round looks at without a reason, to find those that were removed.
const tendSample = 100

// tend does what no caller may be there to do. No promise of exact stock depends on it.
func (s *Shelf) tend(ctx context.Context) {
	cursor := "0"
	// Callers meet the same errors, and the next round tries again.
	every(ctx, s.client.Settings().MaxLease/3, func() {
		reply, page, next, err := s.survey(ctx, cursor)
		if err != nil {
			return
		}
		cursor = next
		all, due := s.knownItems(reply.now)
		if reply.paused() && s.store == nil {
			_, _ = s.vouch(ctx, all...)
		}
		ids := slices.Concat(page, due, all[:min(len(all), tendSample)])
		slices.Sort(ids)
		_ = each(ctx, slices.Compact(ids), func(ctx context.Context, _ int, id string) error {
			// Looking reclaims lapsed holds, and starts a rebuild, overdue commits and the relay of events.
			if r, err := s.look(ctx, id); err == nil && r.finished() && (s.events != nil || !r.hasEvents()) {
				_ = s.removeIf(ctx, id, (*report).finished)
			}
			return nil
		})
	})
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

func every(ctx context.Context, period time.Duration, work func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}
