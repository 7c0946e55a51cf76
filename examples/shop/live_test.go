package main

import (
	"slices"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/queue"
	"github.com/redlatch/redlatch/stock"
)

func TestViewersShareOnePoll(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	in := start(t, s.flags()...)
	polls := func() int { return s.redis.Number("cmdstat_zrevrange") }
	began, before := time.Now(), polls()
	for range 30 {
		in.watch(t)(showing(200, 0, 0))
	}
	redistest.Eventually(t, "there are more polls", func() bool { return polls() > before+5 })
	if count, most := polls()-before, int(time.Since(began)/pollEvery)+1; count > most {
		t.Fatalf("%d polls in the time for %d", count, most)
	}
}

func TestViewersAreToldOfAnOutage(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	in, ann := start(t, s.flags()...), newBuyer()
	await := in.watch(t)
	ann.buy(in, "a", 1).want(t, "ok")
	ann.pay(in, "a").want(t, "ok")
	await(showing(199, 0, 1))
	s.redis.Kill()
	await(func(s snapshot) bool { return s.Levels == nil })
	in.do("GET", productPath, "").want(t, "ok")
	s.redis.Restart()
	await(showing(199, 0, 1))
}

func TestFeedKeepsTheNewestEventsOnceEach(t *testing.T) {
	t.Parallel()
	f, ctx, ids := feed{redistest.Start(t).Admin, "feed"}, expect.Patient(t), expect.Numbered("", feedLength+2)
	add := func(id string, second int) {
		expect.Nil(t, f.add(ctx, queue.Job[stock.Event]{ID: id, Payload: stock.Event{At: time.Unix(int64(second), 0)}}))
	}
	for age, id := range ids {
		add(id, 100-age)
	}
	add(ids[3], 200)
	if items := expect.Must(f.recent(ctx)); !slices.EqualFunc(items, ids[:feedLength], func(item feedItem, id string) bool { return item.ID == id }) {
		t.Fatalf("the feed is %v", items)
	}
}
