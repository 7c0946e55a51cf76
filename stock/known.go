package stock

import (
	"context"
	"strings"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/epoch"
)

// known is an item that this shelf has seen in Redis. It is forgotten when the item is found removed.
type known struct {
	key     string
	witness epoch.Witness
	stored  bool
	due     int64 // when it needs a visit, on the server's clock, or 0
}

// locate returns the keys of items, and the clock last seen in each.
func (s *Shelf) locate(ids []string) (keys []string, seen []int64) {
	keys, seen = make([]string, len(ids)), make([]int64, len(ids))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, id := range ids {
		if k := s.known[id]; k != nil {
			keys[i], seen[i] = k.key, k.witness.Seen()
		} else {
			keys[i] = s.keys.Item(escape(id))
		}
	}
	return keys, seen
}

// heard reads the reports on items, remembers them, and starts the work that they ask for.
func (s *Shelf) heard(ids, texts []string) ([]*report, error) {
	if len(texts) != len(ids) {
		return nil, errReply
	}
	reports := make([]*report, len(ids))
	for i, id := range ids {
		r, ok := parseReport(texts[i])
		if !ok {
			return nil, errReply
		}
		reports[i] = r
		if r.clock != 0 {
			s.remember(id, r)
		}
		if r.blind() {
			s.client.WarnOnce(epoch.BlindWarning)
		}
		if s.events != nil && (r.status == live || r.status == stopped) && r.deliverable() {
			s.startRelay(id)
		}
		for entry := range strings.FieldsSeq(r.unsettled) {
			select {
			case s.unsettled <- unsettled{id, unescape(entry[1:])}:
			default: // Redis names it again later
			}
		}
	}
	return reports, nil
}

func (s *Shelf) remember(id string, r *report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.known[id]
	if k == nil {
		k = &known{key: s.keys.Item(escape(id))}
		s.known[strings.Clone(id)] = k
	}
	if r.clock >= k.witness.Seen() {
		k.due, k.stored = r.due, r.generation != 0
	}
	k.witness.Saw(r.clock)
}

func (s *Shelf) sawStored(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known[id] != nil && s.known[id].stored
}

// forget drops an item that was found removed, unless it has been seen anew since the given clock.
func (s *Shelf) forget(id string, seen int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k := s.known[id]; k != nil && k.witness.Seen() <= seen {
		delete(s.known, id)
	}
}

// flight is work on an item that runs once for all who ask meanwhile, and outlasts them.
type flight struct {
	done chan struct{}
	err  error
}

// fly returns the flight of an item among flights, and starts it if there is none.
func (s *Shelf) fly(flights map[string]*flight, id string, work func(ctx context.Context, id string) error) *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := flights[id]; f != nil {
		return f
	}
	f := &flight{done: make(chan struct{})}
	flights[id] = f
	s.client.Go(func(ctx context.Context) {
		f.err = work(ctx, id)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(flights, id)
		close(f.done)
	})
	return f
}

func (s *Shelf) await(ctx context.Context, f *flight) error {
	select {
	case <-f.done:
		if err := s.refusal(ctx); err != nil {
			return err
		}
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.client.Done():
		return redlatch.ErrClosed
	}
}
