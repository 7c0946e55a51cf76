package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const maxCrowd, crowdTimeout = 1000, 30 * time.Second

type crowdOrder struct {
	Buyers int `json:"buyers"`
}

type crowdReport struct {
	// Outcomes counts each buyer once: as "paid", "walked_away", "failed", "inconsistent", or by the code of a refusal.
	Outcomes map[string]int `json:"outcomes"`
	// Repeats counts the requests that were sent twice.
	Repeats int64 `json:"repeats"`
	Audit   audit `json:"audit"`
}

type audit struct {
	Redis levels `json:"redis"`
	SQL   levels `json:"sql"`
	// Pending counts the payments that were being committed. The levels may differ by them, and yet have no difference.
	Pending     int      `json:"pending"`
	Differences []string `json:"differences"`
}

// sendCrowd sends simulated buyers at this instance's own listener, and then compares Redis with the database.
func (s *shop) sendCrowd(r *http.Request) (crowdReport, error) {
	body, err := decode[crowdOrder](r)
	if err != nil {
		return crowdReport{}, err
	}
	if body.Buyers < 1 || body.Buyers > maxCrowd {
		return crowdReport{}, invalid("a crowd has 1 to %d buyers", maxCrowd)
	}
	if !s.crowding.TryLock() {
		return crowdReport{}, errCrowded
	}
	defer s.crowding.Unlock()

	ctx, cancel := context.WithTimeout(r.Context(), crowdTimeout)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	report := runCrowd(ctx, "http://"+s.address.String(), s.crowdPass, body.Buyers)

	found, err := s.shelf.Audit(r.Context(), onSale)
	report.Audit = audit{levels(found.Redis), levels(found.Store), found.Pending, []string{}}
	for _, d := range found.Differences {
		report.Audit.Differences = append(report.Audit.Differences, fmt.Sprintf("%s: Redis has %s; SQL has %s", d.Subject, d.Redis, d.Store))
	}
	return report, err
}

// restock adds the first quantity again, once for each id.
func (s *shop) restock(r *http.Request) (product, error) {
	err := s.catalog.cache.Write(r.Context(), func(ctx context.Context) error {
		return s.shelf.Restock(ctx, onSale, r.PathValue("id"), s.config.quantity)
	}, onSale)
	if err != nil {
		return product{}, err
	}
	return s.catalog.get(r.Context(), onSale)
}
