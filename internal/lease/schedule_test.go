package lease

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type item struct {
	Alarm
	want, rang Instant
}

func TestEachAlarmRingsOnceAtItsLastSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		s := NewSchedule(&mu, func(it *item, now Instant) { it.rang += now })
		go s.Run(t.Context())
		// The bubble's clock starts in the year 2000.
		defer func(was time.Time) { origin = was }(origin)
		origin = time.Now().Add(-time.Second)

		random := rand.New(rand.NewPCG(1, 2))
		items := make([]item, 5000)
		mu.Lock()
		for range 4 * len(items) {
			it, at := &items[random.IntN(len(items))], Now().Add(time.Duration(1+random.IntN(5))*time.Second)
			switch random.IntN(4) {
			case 0:
				s.Clear(it)
				it.want = 0
			case 1:
				if s.Hasten(it, at); it.want == 0 || at < it.want {
					it.want = at
				}
			default:
				s.Set(it, at)
				it.want = at
			}
		}
		mu.Unlock()

		time.Sleep(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		for i := range items {
			if it := &items[i]; it.rang != it.want {
				t.Fatalf("item %d rang at %d, want %d", i, it.rang, it.want)
			}
		}
		if left := len(s.Items()); left != 0 {
			t.Fatalf("%d alarms are left", left)
		}
	})
}
