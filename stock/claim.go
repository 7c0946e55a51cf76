package stock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

const (
	// A claim lasts for the client's MaxLease, within these bounds. Nothing's safety rests on it.
	shortestClaim, longestClaim = time.Second, time.Minute
	// patchFields is the most fields in one patch.
	patchFields = 250
	// mostLosses is how often one piece of work starts again after losing its claim.
	mostLosses = 3
)

var (
	// errClaimed means that another client has claimed the item.
	errClaimed = errors.New("stock: the item is claimed")
	// errClaimLost means that a claim has lapsed, or that Redis has lost it.
	errClaimLost = errors.New("the item was lost again while it was being rebuilt; see that Redis has the memory for it")
)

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

func (s *Shelf) claimLength() time.Duration {
	return min(max(s.client.Settings().MaxLease, shortestClaim), longestClaim)
}

// withClaim runs work under a claim that it keeps renewed. Unless work ends the claim, the item is left as it was found, or
// stopped if it has been patched.
func (s *Shelf) withClaim(ctx context.Context, item string, evenIfAbsent bool, work func(context.Context, *claim) error) error {
	if err := s.refusal(ctx); err != nil {
		return err
	}
	c := &claim{shelf: s, item: item, id: rand.Text(), length: s.claimLength()}
	s.claims.Add(1)
	defer c.release(ctx) // also if the reply to take is lost
	found, texts, err := c.act(ctx, "take", strconv.FormatBool(evenIfAbsent))
	if err != nil {
		return err
	}
	c.found, c.wasLive = found, texts[0] == live

	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer stop()
	renewer.Go(func() {
		lease.Every(renewing, c.length/3, func() { _, _, _ = c.act(renewing, "renew") }) // work finds out for itself
	})
	return work(ctx, c)
}

// awaitClaim is withClaim that waits its turn, and starts again if the claim is lost.
func (s *Shelf) awaitClaim(ctx context.Context, item string, evenIfAbsent bool, work func(context.Context, *claim) error) error {
	return s.persist(ctx, item, func() error { return s.withClaim(ctx, item, evenIfAbsent, work) })
}

// persist repeats an attempt for as long as the item is claimed, and a few times if its own claim is lost.
func (s *Shelf) persist(ctx context.Context, item string, attempt func() error) error {
	turn, loss := shortPause(), backoff.Pause{First: 100 * time.Millisecond, Longest: time.Second}
	for losses := 0; ; {
		switch err := attempt(); {
		case errors.Is(err, errClaimed):
			turn.Wait(ctx)
		case !errors.Is(err, errClaimLost):
			return err
		case losses == mostLosses:
			s.client.Settings().Logger.Error("stock: "+errClaimLost.Error(), "item", item)
			return fmt.Errorf("%w: %q: %w", redlatch.ErrUnavailable, item, err)
		default:
			losses++
			loss.Wait(ctx)
		}
	}
}

// release goes on after the caller has left, or the item would wait until the claim lapses.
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
	case texts[1] != "":
		return reports[0], texts[1:], nil
	case action != "take":
		return reports[0], nil, errClaimLost
	case reports[0].status == absent:
		return nil, nil, noItem(c.item)
	}
	return nil, nil, errClaimed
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
	if p.events {
		p.patch = slices.Insert(p.patch, 0, "events", "1")
	}
	for pairs := range slices.Chunk(p.patch, 2*patchFields) {
		if _, _, err := c.act(ctx, "patch", pairs...); err != nil {
			return err
		}
	}
	r, _, err := c.act(ctx, "open", p.terms.String(), strconv.FormatInt(generation, 10),
		strconv.FormatInt(p.held, 10), strconv.FormatInt(p.sold, 10), strconv.Itoa(len(p.pending)))
	if errors.Is(err, errClaimLost) && r.status == live && r.generation == generation && r.revision >= p.terms.revision {
		err = nil // it was opened by a request whose reply was lost
	}
	c.ended = err == nil
	return err
}

// erase deletes the item, and notes in the catalog that it was not lost. The action is "remove" or "retire".
func (c *claim) erase(ctx context.Context, action string) error {
	reports, err := c.shelf.visit(ctx, action, []entry{{id: c.item, text: c.id}})
	if c.ended = err == nil; c.ended && reports[0].status != absent {
		return errClaimLost
	}
	return err
}
