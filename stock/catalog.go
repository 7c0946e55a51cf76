package stock

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/script"
)

// catalogItems is the most items in one call of lua/catalog.lua.
const catalogItems = 50

// entry is an item's arguments to lua/catalog.lua.
type entry struct{ id, text, generation string }

// catalogReply is what every action of lua/catalog.lua returns.
type catalogReply struct {
	now, opens int64
	rest       []string
}

// paused reports whether Redis may lately have lost items, for which clients have yet to vouch.
func (r catalogReply) paused() bool { return r.opens > r.now }

func (s *Shelf) callCatalog(ctx context.Context, action string, itemKeys []string, more func(*script.Call)) (catalogReply, error) {
	texts, err := s.run(ctx, func() *script.Call {
		call := s.call(catalogScript, append([]string{s.keys.Catalog}, itemKeys...), 4+3*len(itemKeys))
		more(call.Int(s.catalog.Seen()).Text(s.keys.Locks).Text(action))
		return call
	})
	if err != nil {
		return catalogReply{}, err
	}
	var r catalogReply
	var clock int64
	if len(texts) < 4 || !numbers(texts[0], &clock) || !numbers(texts[1], &r.now) || !numbers(texts[2], &r.opens) {
		return r, errReply
	}
	s.catalog.Saw(clock)
	r.rest = texts[3:]
	return r, nil
}

// visit does an action on items, and returns their reports. An item that is absent afterwards is not one that was lost, unless
// a store has it.
func (s *Shelf) visit(ctx context.Context, action string, entries []entry) (reports []*report, err error) {
	for some := range slices.Chunk(entries, catalogItems) {
		ids := make([]string, len(some))
		for i, e := range some {
			ids[i] = e.id
		}
		keys, seen := s.locate(ids)
		reply, err := s.callCatalog(ctx, action, keys, func(call *script.Call) {
			for i, e := range some {
				if e.generation == "" && s.sawStored(e.id) {
					e.generation = "1"
				}
				call.Int(seen[i]).Text(e.text).Text(e.generation)
			}
		})
		if err != nil {
			return nil, err
		}
		heard, err := s.heard(ids, reply.rest)
		if err != nil {
			return nil, err
		}
		for i, r := range heard {
			if r.status == absent {
				s.forget(ids[i], seen[i])
			}
		}
		reports = append(reports, heard...)
	}
	return reports, nil
}

// vouch lists the items that exist, and leaves a stopped one in the place of each that Redis has lost.
func (s *Shelf) vouch(ctx context.Context, ids ...string) ([]*report, error) {
	entries := make([]entry, len(ids))
	for i, id := range ids {
		entries[i].id = id
	}
	return s.visit(ctx, "vouch", entries)
}

// survey returns a page of the catalog's items, and the cursor of the next, which is "0" for the first.
func (s *Shelf) survey(ctx context.Context, cursor string) (r catalogReply, ids []string, next string, err error) {
	if r, err = s.callCatalog(ctx, "survey", nil, func(call *script.Call) { call.Text(cursor) }); err != nil {
		return r, nil, cursor, err
	}
	for _, escaped := range r.rest[1:] {
		ids = append(ids, unescape(escaped))
	}
	return r, ids, r.rest[0], nil
}
