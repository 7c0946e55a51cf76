package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// sale is one unit sold, or for a holder, just its grant.
type sale struct {
	Stock int    // as the seller read it, in the ways that do
	Token int64  // under the lock
	Order string // with stock
}

// outcome is how the sale went in one way.
type outcome struct {
	takings
	took time.Duration
}

// takeover is how the killing of a holder went.
type takeover struct {
	before, after []sale // the one grant of the killed holder, and of its heir
	early         bool   // the heir got in while the holder lived
	wait          time.Duration
}

type demoReport struct {
	size                 saleSize
	sales                map[string]outcome // by way
	takeover             takeover
	unshielded, shielded herd
}

var wayNotes = map[string]string{
	wayUnprotected: "GET, then SET",
	wayWatch:       fmt.Sprintf("the same in a transaction, tried up to %d times", watchTries),
	wayLock:        "the same under a lock",
	wayScript:      "a Lua script per purchase, which keeps only a count",
	wayStock:       "Reserve, which also records the order and its hold",
}

func (r demoReport) text() []string {
	lines := []string{"\tSOLD\tOVERSOLD\tUNSOLD\tGAVE UP\tORDERS/S\tHOW"}
	for _, way := range ways {
		o := r.sales[way]
		excess, answered := len(o.Sales)-r.size.units(), float64(r.size.orders()-o.GaveUp)
		lines = append(lines, fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%.0f\t%s",
			way, len(o.Sales), max(excess, 0), max(-excess, 0), o.GaveUp, answered/o.took.Seconds(), wayNotes[way]))
	}
	return append(lines,
		"",
		fmt.Sprintf("The killed holder blocked the next for %.1f s of its %v lease.", r.takeover.wait.Seconds(), demoLease),
		"",
		"\tREADS\tDATABASE LOADS",
		fmt.Sprintf("no cache\t%d\t%d", r.unshielded.Reads, r.unshielded.Loads),
		fmt.Sprintf("with the cache\t%d\t%d", r.shielded.Reads, r.shielded.Loads),
	)
}

// verdict returns the first promise that was broken, or nil.
func (r demoReport) verdict() error {
	if err := r.lockVerdict(); err != nil {
		return fmt.Errorf("the lock failed: %w", err)
	}
	if err := r.soldOut(wayStock); err != nil {
		return fmt.Errorf("the stock failed: %w", err)
	}
	if want := (herd{Reads: demoHerds * herdSize, Loads: 1}); r.shielded != want {
		return fmt.Errorf("the cache failed: %d of %d reads got the value, with %d loads", r.shielded.Reads, want.Reads, r.shielded.Loads)
	}
	return nil
}

func (r demoReport) soldOut(way string) error {
	if sold := len(r.sales[way].Sales); sold != r.size.units() {
		return fmt.Errorf("%d of %d units were sold", sold, r.size.units())
	}
	return nil
}

func (r demoReport) lockVerdict() error {
	if err := r.soldOut(wayLock); err != nil { // two sellers who held it at once would have sold the same unit
		return err
	}
	if r.takeover.early {
		return errors.New("a waiter got in while the holder lived")
	}
	inOrder := slices.SortedFunc(slices.Values(r.sales[wayLock].Sales), func(a, b sale) int { return cmp.Compare(b.Stock, a.Stock) })
	grants := slices.Concat(inOrder, r.takeover.before, r.takeover.after)
	for i := 1; i < len(grants); i++ {
		if grants[i].Token <= grants[i-1].Token {
			return errors.New("a token did not rise")
		}
	}
	return nil
}
