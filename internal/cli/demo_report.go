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
	Stock   int   // as the seller read it
	Token   int64 // zero without the lock
	Crowded bool  // another seller was in the middle of a sale
}

// takeover is how the killing of a holder went.
type takeover struct {
	before, after []sale // the one grant of the killed holder, and of its heir
	early         bool   // the heir got in while the holder lived
	wait          time.Duration
}

type demoReport struct {
	unprotected, protected []sale
	takeover               takeover
	unshielded, shielded   herd
}

func overlaps(sales []sale) (count int) {
	for _, s := range sales {
		if s.Crowded {
			count++
		}
	}
	return count
}

func (r demoReport) text() []string {
	row := func(name string, sales []sale) string {
		return fmt.Sprintf("%s\t%d\t%d\t%d\t%d", name, demoUnits, len(sales), max(len(sales)-demoUnits, 0), overlaps(sales))
	}
	return []string{
		"\tUNITS\tSOLD\tOVERSOLD\tOVERLAPS",
		row("no lock", r.unprotected),
		row("with the lock", r.protected),
		"",
		fmt.Sprintf("The killed holder blocked the next for %.1f s of its %v lease.", r.takeover.wait.Seconds(), demoLease),
		"",
		"\tREADS\tDATABASE LOADS",
		fmt.Sprintf("no cache\t%d\t%d", r.unshielded.Reads, r.unshielded.Loads),
		fmt.Sprintf("with the cache\t%d\t%d", r.shielded.Reads, r.shielded.Loads),
	}
}

// verdict returns the first promise that was broken, or nil.
func (r demoReport) verdict() error {
	if err := r.lockVerdict(); err != nil {
		return fmt.Errorf("the lock failed: %w", err)
	}
	if want := (herd{Reads: demoHerds * herdSize, Loads: 1}); r.shielded != want {
		return fmt.Errorf("the cache failed: %d of %d reads got the value, with %d loads", r.shielded.Reads, want.Reads, r.shielded.Loads)
	}
	return nil
}

func (r demoReport) lockVerdict() error {
	inOrder := slices.SortedFunc(slices.Values(r.protected), func(a, b sale) int { return cmp.Compare(b.Stock, a.Stock) })
	switch {
	case len(r.protected) != demoUnits:
		return fmt.Errorf("%d of %d units were sold", len(r.protected), demoUnits)
	case overlaps(r.protected) > 0:
		return errors.New("two sellers held it at once")
	case r.takeover.early:
		return errors.New("a waiter got in while the holder lived")
	}
	grants := slices.Concat(inOrder, r.takeover.before, r.takeover.after)
	for i := 1; i < len(grants); i++ {
		if grants[i].Token <= grants[i-1].Token {
			return errors.New("a token did not rise")
		}
	}
	return nil
}
