package main

import (
	"context"
	"errors"
	"hash/crc32"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sony/gobreaker/v2"
)

const (
	maxTown        = 60
	courierTimeout = 300 * time.Millisecond
	// The breaker opens after so many failures in a row, and lets one call through after each pause.
	breakerFailures, breakerPause = 3, 3 * time.Second
	fallbackDays                  = 7
)

// delivery asks a courier's service how long delivery takes. The sale must not wait for that service, so each call has a
// time-out, a circuit breaker stops calls that keep failing, and a cautious figure stands in.
type delivery struct {
	breaker *gobreaker.CircuitBreaker[int]
	failing atomic.Bool
}

func newDelivery() *delivery {
	return &delivery{breaker: gobreaker.NewCircuitBreaker[int](gobreaker.Settings{
		Timeout:     breakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
		IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) }, // the visitor left
	})}
}

type estimate struct {
	Town     string `json:"town"`
	Days     int    `json:"days"`
	Fallback bool   `json:"fallback"`
	Breaker  string `json:"breaker"`
	courier
}

func (d *delivery) estimate(r *http.Request) (estimate, error) {
	town := strings.TrimSpace(r.URL.Query().Get("town"))
	if town == "" || utf8.RuneCountInString(town) > maxTown {
		return estimate{}, invalid("a town must have 1 to %d characters", maxTown)
	}
	days, err := d.breaker.Execute(func() (int, error) {
		ctx, cancel := context.WithTimeout(r.Context(), courierTimeout)
		defer cancel()
		return d.askCourier(ctx, town)
	})
	if err != nil {
		days = fallbackDays
	}
	return estimate{town, days, err != nil, d.breaker.State().String(), courier{d.failing.Load()}}, nil
}

// askCourier simulates the other service. It fails in the costly way, by not answering.
func (d *delivery) askCourier(ctx context.Context, town string) (days int, err error) {
	if d.failing.Load() {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	return 2 + int(crc32.ChecksumIEEE([]byte(strings.ToLower(town)))%3), nil
}

type courier struct {
	Failing bool `json:"failing"`
}

func (d *delivery) switchCourier(r *http.Request) (courier, error) {
	state, err := decode[courier](r)
	if err == nil {
		d.failing.Store(state.Failing)
	}
	return state, err
}
