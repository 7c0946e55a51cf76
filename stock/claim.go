package stock

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

const (
	// A claim lasts for the client's MaxLease, within these bounds. Nothing's safety rests on it.
	shortestClaim, longestClaim = time.Second, time.Minute
	// patchFields is the most fields in one patch.
	patchFields = 500
)

// errClaimed means that another client has claimed the item, or that Redis has lost this one's claim.
var errClaimed = errors.New("stock: the item is claimed")

// claims counts the claims of one client's shelves.
type claims struct{ atomic.Int64 }

// Drain gives them a moment to end. One that is left behind holds up its item until it lapses.
func (c *claims) Drain() error {
	ctx, cancel := context.WithTimeout(context.Background(), shortestClaim)
	defer cancel()
	for pause := shortPause(); c.Load() > 0; {
		if !pause.Wait(ctx) {
			break
		}
	}
	return nil
}

// claim is the sole right to an item's hash. Steps wait while it lasts.
type claim struct {
	shelf    *Shelf
	item, id string
	length   time.Duration

	found   *report // when it was taken
	wasLive bool
	ended   bool // by an action of the holder
}

// withClaim runs work under a claim that it keeps renewed. Unless work ends the claim, the item is left as it was found, or
// stopped if it has been patched.
func (s *Shelf) withClaim(ctx context.Context, item string, work func(context.Context, *claim) error) error {
	if err := s.refusal(ctx); err != nil {
		return err
	}
	c := &claim{shelf: s, item: item, id: rand.Text(), length: min(max(s.client.Settings().MaxLease, shortestClaim), longestClaim)}
	s.claims.Add(1)
	defer c.release(ctx) // also if the reply to take is lost
	found, texts, err := c.act(ctx, "take")
	if err != nil {
		return err
	}
	c.found, c.wasLive = found, texts[0] == live

	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer stop()
	renewer.Go(func() {
		every(renewing, c.length/3, func() { _, _, _ = c.act(renewing, "renew") }) // work finds out for itself
	})
	return work(ctx, c)
}

// awaitClaim is withClaim that waits its turn, and starts again if the claim is lost.
func (s *Shelf) awaitClaim(ctx context.Context, item string, work func(context.Context, *claim) error) error {
	for pause := shortPause(); ; pause.Wait(ctx) {
		if err := s.withClaim(ctx, item, work); !errors.Is(err, errClaimed) {
			return err
		}
	}
}

// release goes on after the caller has left, or the item would stay claimed and then stop.
func (c *claim) release(ctx context.Context) {
	done := make(chan struct{})
	c.shelf.client.Go(func(ctx context.Context) {
		defer close(done)
		defer c.shelf.claims.Add(-1)
		if !c.ended {
			_, _, _ = c.act(ctx, "release")
		}
	})
	_ = c.shelf.await(ctx, &flight{done: done})
}

// act runs lua/claim.lua, and returns the item's report and the rest of the reply.
func (c *claim) act(ctx context.Context, action string, args ...string) (*report, []string, error) {
	ids := []string{c.item}
	texts, err := c.shelf.run(ctx, func() *script.Call {
		keys, seen := c.shelf.locate(ids)
		call := c.shelf.call(claimScript, keys, 4+len(args)).Int(seen[0]).Text(c.id).Int(c.length.Microseconds()).Text(action)
		for i := range args {
			call.Ref(&args[i])
		}
		return call
	})
	if err != nil {
		return nil, nil, err
	}
	if len(texts) < 2 {
		return nil, nil, errReply
	}
	reports, err := c.shelf.heard(ids, texts[:1])
	switch {
	case err != nil:
		return nil, nil, err
	case reports[0].status == foreign:
		return nil, nil, foreignItem(c.item)
	case texts[1] == "" && (action != "open" || reports[0].status != live): // else the reply to an earlier open was lost
		return nil, nil, errClaimed
	}
	return reports[0], texts[1:], nil
}

// read returns the item's orders and buyers, by their fields.
func (c *claim) read(ctx context.Context) (orders, buyers map[string]string, err error) {
	orders, buyers = map[string]string{}, map[string]string{}
	for cursor := "0"; ; {
		_, texts, err := c.act(ctx, "scan", cursor)
		if err != nil {
			return nil, nil, err
		}
		for pair := range slices.Chunk(texts[2:], 2) {
			switch pair[0][:min(1, len(pair[0]))] {
			case orderField:
				orders[pair[0]] = pair[1]
			case buyerField:
				buyers[pair[0]] = pair[1]
			}
		}
		if cursor = texts[1]; cursor == "0" {
			return orders, buyers, nil
		}
	}
}

// carryOut writes a plan, and opens the item.
func (c *claim) carryOut(ctx context.Context, p *plan, generation int64) error {
	for pairs := range slices.Chunk(p.patch, 2*patchFields) {
		if _, _, err := c.act(ctx, "patch", pairs...); err != nil {
			return err
		}
	}
	_, _, err := c.act(ctx, "open", p.terms.String(), strconv.FormatInt(generation, 10),
		strconv.FormatInt(p.held, 10), strconv.FormatInt(p.sold, 10))
	c.ended = err == nil
	return err
}

// erase deletes the item, and notes in the catalog that it was not lost.
func (c *claim) erase(ctx context.Context) error {
	reports, _, err := c.shelf.visit(ctx, "remove", []entry{{id: c.item, text: c.id}})
	if c.ended = err == nil; c.ended && reports[0].status != absent {
		return errClaimed
	}
	return err
}
