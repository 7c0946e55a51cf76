package main

import (
	"fmt"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
)

func TestCrowdIsServedAndAudited(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	// The rate lets each buyer through, and the crowd as a whole would get nowhere on it.
	in := start(t, s.flags("-quantity", "100", "-rate", "4")...)
	got := parse[crowdReport](t, in.do("POST", "/api/demo/crowd", `{"buyers": 100}`))
	want := crowdReport{map[string]int{"paid": 80, "walked_away": 20}, 68, audit{levels{20, 0, 80}, levels{20, 0, 80}, 0, nil}}
	expect.Equal(t, "the report", fmt.Sprint(got), fmt.Sprint(want))

	expect.Must(s.database.Open(t).Exec("DELETE FROM shop_stock_sales WHERE order_id = (SELECT MIN(order_id) FROM shop_stock_sales)"))
	audit := parse[crowdReport](t, in.do("POST", "/api/demo/crowd", `{"buyers": 1}`)).Audit
	if len(audit.Differences) == 0 || audit.Redis.Sold != 81 {
		t.Fatalf("the audit after a sale was deleted: %+v", audit)
	}
}

func TestOneCrowdAtATime(t *testing.T) {
	t.Parallel()
	in := start(t, newSale(t).flags()...)
	await, answered := in.watch(t), make(chan reply, 1)
	go func() { answered <- in.do("POST", "/api/demo/crowd", fmt.Sprintf(`{"buyers": %d}`, maxCrowd)) }()
	await(func(s snapshot) bool { return s.Levels != nil && s.Levels.Free < 200 })
	in.do("POST", "/api/demo/crowd", `{"buyers": 1}`).want(t, "crowd_running")
	expect.Nil(t, in.stop())
	expect.Equal(t, "some buyers were cut short by the stop", parse[crowdReport](t, expect.Event(t, answered)).Outcomes["failed"] > 0, true)
}
