package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/stock"
)

// amountFlag is a number of units. An Int64 flag would read 010 as eight.
type amountFlag int64

func (a *amountFlag) String() string { return strconv.FormatInt(int64(*a), 10) }
func (a *amountFlag) Type() string   { return "N" }

func (a *amountFlag) Set(text string) error {
	amount, err := parseAmount("the number", text)
	*a = amountFlag(amount)
	return err
}

// resumption is what the flags of resume say.
type resumption struct {
	item  stock.Item
	sold  int64
	given func(flag string) bool
}

func newStockResume(f *stockFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume ITEM --sold N",
		Short: "Put a stopped item back on sale",
		Long: `Put a stopped item back on sale. An item with no database stops when Redis may have lost sales of it.

Count the units sold from your own records: too low a number oversells. The rest is what
Redis has kept, unless a flag says otherwise. If it has kept nothing, --quantity and
--per-buyer are required.`,
	}
	flags := cmd.Flags()
	r := resumption{given: flags.Changed}
	flags.Var((*amountFlag)(&r.sold), "sold", "units that were sold and not refunded (required)")
	flags.Var((*amountFlag)(&r.item.Quantity), "quantity", "all units, sold ones and restocks included")
	flags.Var((*amountFlag)(&r.item.PerBuyer), "per-buyer", "most units for one buyer, or 0 for no limit")
	flags.TimeVar(&r.item.Opens, "opens", time.Time{}, []string{time.RFC3339}, "when the sale opens, as in 2030-01-31T09:00:00Z")
	flags.TimeVar(&r.item.Closes, "closes", time.Time{}, []string{time.RFC3339}, "when the sale closes")
	flags.DurationVar(&r.item.Retention, "retention", 0, "how long the item stays in Redis after it closes")
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(1), func(*cobra.Command, []string) error {
		if !r.given("sold") {
			return errors.New("give --sold, the number of units that were sold and not refunded")
		}
		return nil
	})
	cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
		if r.item.ID = args[0]; f.givenDB() != "" {
			return fmt.Errorf(`an item with a database is rebuilt from it, as "redlatch stock reconcile --repair" does; to resume one without, use neither --db nor %s`, dbVariable)
		}
		return f.run(cmd.Context(), false, func(ctx context.Context, s shop) (view, error) { return s.resume(ctx, r) })
	})
	return cmd
}

func (s shop) resume(ctx context.Context, r resumption) (view, error) {
	id := r.item.ID
	kept, err := s.Status(ctx, id)
	switch {
	case err != nil && !errors.Is(err, stock.ErrNoItem):
		return nil, s.explain(ctx, id, err)
	case kept.Stored:
		return nil, fmt.Errorf(`item %q records its sales in a database, and is rebuilt from there: use "redlatch stock reconcile --repair" with --db`, id)
	case termsLost(kept) && (!r.given("quantity") || !r.given("per-buyer")):
		return nil, fmt.Errorf("nothing of item %q is left in Redis; if the id and --prefix are right, give --quantity and --per-buyer (0 for no limit), and any --opens and --closes", id)
	}
	switch err := s.Resume(ctx, r.over(kept.Item), r.sold); {
	case errors.Is(err, stock.ErrUnknownOutcome):
		return nil, fmt.Errorf("%w; the item may or may not be on sale: repeat the same command, which changes nothing if it is", reword(err))
	case err != nil:
		return nil, s.explain(ctx, id, err)
	}
	return s.show(ctx, id)
}

// over returns the item as the flags have it, with what Redis kept wherever none was given.
func (r resumption) over(kept stock.Item) stock.Item {
	return stock.Item{
		ID:        r.item.ID,
		Quantity:  either(r.given("quantity"), r.item.Quantity, kept.Quantity),
		PerBuyer:  either(r.given("per-buyer"), r.item.PerBuyer, kept.PerBuyer),
		Opens:     either(r.given("opens"), r.item.Opens, kept.Opens),
		Closes:    either(r.given("closes"), r.item.Closes, kept.Closes),
		Retention: either(r.given("retention"), r.item.Retention, kept.Retention),
	}
}

func either[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
