package batch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
)

// flight is a batch whose request lasts until it is landed.
type flight struct {
	items []int
	land  chan struct{}
}

// rig is a batcher whose encoder stands in for the whole request.
type rig struct {
	*Batcher[int]
	t       *testing.T
	flights chan flight
}

func newRig(t *testing.T) *rig {
	t.Helper()
	client := core.New(core.Settings{Redis: (*redis.Client)(nil)})
	t.Cleanup(func() { _ = client.Close() })
	r := &rig{t: t, flights: make(chan flight, 100)}
	r.Batcher = New(client, keyspace.Keys{}, func(groups []Group[int]) (*script.Call, func()) {
		f := flight{land: make(chan struct{})}
		for _, g := range groups {
			f.items = append(f.items, g.Items...)
		}
		r.flights <- f
		select {
		case <-f.land:
		case <-t.Context().Done():
		}
		return nil, nil
	})
	return r
}

// want checks that exactly one batch has left, with these items; or with no items, that none has.
func (r *rig) want(items ...int) (f flight) {
	r.t.Helper()
	synctest.Wait()
	if len(r.flights) > 0 {
		f = <-r.flights
	}
	if !slices.Equal(f.items, items) || len(r.flights) > 0 {
		r.t.Fatalf("sent %v and %d more batches, want %v", f.items, len(r.flights), items)
	}
	return f
}

func TestLoneItemsGoAtOnceAndTheRestTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Add(1, 0, Bulk, 1)
		first := r.want(1)
		r.Add(2, 0, Bulk, 1)
		second := r.want(2)

		r.Add(3, 0, Bulk, MaxWeight-2)
		r.Add(4, 0, Bulk, 1)
		r.Add(5, 0, Bulk, 1)
		r.Add(6, 0, Urgent, 1)
		r.want()
		close(first.land)
		third := r.want(6, 3, 4)
		close(second.land)
		r.want()
		close(third.land)
		r.want(5)
	})
}

func TestLargeBatchDoesNotWaitForThoseInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for item := range crowd {
			r.Add(item, 0, Bulk, 1)
			r.want(item)
		}
		items := slices.Repeat([]int{7}, worthSending)
		for range bulkSlots - crowd {
			for _, item := range items {
				r.want()
				r.Add(item, 0, Bulk, 1)
			}
			r.want(items...)
		}
		for _, item := range items {
			r.Add(item, 0, Bulk, 1)
		}
		r.want()
	})
}

func TestEagerBatchGoesByWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Eager(10)
		for item := range crowd {
			r.Add(item, 0, Bulk, 9)
			r.want(item)
		}
		r.Add(7, 0, Bulk, 9)
		r.want()
		r.Add(8, 0, Bulk, 1)
		r.want(7, 8)
	})
}

func TestHungRequestsLeaveRoomForUrgentWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		add := func(item int, priority Priority) {
			r.Add(item, 0, priority, 1)
			time.Sleep(4 * stallAfter)
		}
		var hung []flight
		for item := range bulkSlots {
			add(item, Bulk)
			hung = append(hung, r.want(item))
		}
		add(100, Bulk)
		r.want()
		add(101, Urgent)
		r.want(101, 100)
		for item := bulkSlots + 1; item < allSlots; item++ {
			add(item, Urgent)
			r.want(item)
		}
		add(102, Urgent)
		r.want()
		close(hung[0].land)
		r.want(102)
	})
}
