package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/stock"
)

func newStockRestock(f *stockFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restock ITEM UNITS --id ID",
		Short: "Add units to an item",
		Long: `Add units to an item.

The id is your name for this delivery, such as the number of its delivery note.
An item counts each id once, so the same command is always safe to repeat.`,
	}
	// An id made up here would differ when a script or a person runs the command again.
	id := cmd.Flags().String("id", "", "your name for this delivery (required)")
	var units int64
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(2), func(_ *cobra.Command, args []string) (err error) {
		switch units, err = parseAmount("UNITS", args[1]); {
		case err == nil && units == 0:
			return errors.New("UNITS is 0; give 1 or more")
		case err == nil && *id == "":
			return errors.New("give --id, a name for this delivery such as the number of its note, so that a repeat adds nothing")
		}
		return err
	})
	cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
		return f.run(cmd.Context(), false, func(ctx context.Context, s shop) (view, error) { return s.restock(ctx, args[0], *id, units) })
	})
	return cmd
}

func (s shop) restock(ctx context.Context, item, id string, units int64) (view, error) {
	before, err := s.status(ctx, item)
	if err != nil {
		return nil, err
	}
	switch err := s.Restock(ctx, item, id, units); {
	case errors.Is(err, stock.ErrUnknownOutcome):
		return nil, fmt.Errorf("%w; the units may or may not have been added: repeat the same command, with the same --id %q, which adds them only once", reword(err), id)
	case errors.Is(err, stock.ErrConflict):
		return nil, fmt.Errorf("%w; give each delivery an --id of its own", reword(err))
	case err != nil:
		return nil, s.explain(ctx, item, err)
	}
	after, err := s.Status(ctx, item)
	if err != nil {
		return nil, fmt.Errorf("the restock is counted, but the levels could not be read: %w", s.explain(ctx, item, err))
	}
	return restockView{newItemView(after), id, units, after.Quantity < before.Quantity+units}, nil
}

type restockView struct {
	itemView
	ID       string `json:"restock_id"`
	Units    int64  `json:"units"`
	Repeated bool   `json:"repeated"`
}

func (v restockView) text() []string {
	outcome := fmt.Sprintf("Added %s as restock %s.", counted(v.Units, "unit"), cell(v.ID))
	if v.Repeated {
		outcome = fmt.Sprintf("Restock %s was counted before, so nothing was added. A new delivery needs another --id.", cell(v.ID))
	}
	return append([]string{outcome, ""}, v.itemView.text()...)
}
