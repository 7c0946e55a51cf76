package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/stock"
)

func newStockLoad(f *stockFlags) *cobra.Command {
	var ignore []string
	cmd := &cobra.Command{
		Use:   "load FILE.csv",
		Short: "Put the items of a spreadsheet on sale",
		Long: fmt.Sprintf(`Put the items of a spreadsheet on sale. The file - is standard input.

The columns are "item", "quantity" and, optionally, "per buyer". If any row is bad,
nothing is loaded. An item that exists is never refilled, so a repeat is harmless.
A file holds up to %d items and %s.`, maxFileItems, size(maxFileBytes)),
		Args: cobra.ExactArgs(1),
		RunE: action(exitFailed, func(cmd *cobra.Command, args []string) error {
			file, err := openStockFile(args[0], ignore)
			if err != nil {
				return notLoaded(err)
			}
			return f.run(cmd.Context(), true, func(ctx context.Context, s shop) (view, error) { return s.load(ctx, file) })
		}),
	}
	cmd.Flags().StringArrayVar(&ignore, "ignore", nil, "a `column` of numbers that is not the limit per buyer; may be repeated")
	return cmd
}

func notLoaded(err error) error { return fmt.Errorf("nothing was loaded: %w", err) }

func openStockFile(path string, ignore []string) (*stockFile, error) {
	if path == "-" {
		return readStockFile(os.Stdin, ignore...)
	}
	file, err := os.Open(path) //nolint:gosec // reading the user's file is the point
	if err != nil {
		return nil, fmt.Errorf("open %q: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	return readStockFile(file, ignore...)
}

func (s shop) load(ctx context.Context, file *stockFile) (view, error) {
	err := s.CreateAll(ctx, file.items)
	if err == nil {
		return newLoadView(file, s.store != nil), nil
	}
	if errors.Is(err, stock.ErrUnknownOutcome) {
		return nil, fmt.Errorf("%w; some items may have been loaded: repeat the same command, which refills none", reword(err))
	}
	if blamed, ok := errors.AsType[*stock.ItemError](err); ok {
		return nil, notLoaded(atLine(file.lines[blamed.Item], s.explain(ctx, blamed.Item, err)))
	}
	return nil, notLoaded(reword(err))
}

type loadView struct {
	Items   int      `json:"items"`
	Limited int      `json:"items_with_limit"`
	Stored  bool     `json:"stored"`
	Ignored []string `json:"ignored_columns"`
}

func newLoadView(file *stockFile, stored bool) loadView {
	v := loadView{Items: len(file.items), Stored: stored, Ignored: file.ignored()}
	for _, item := range file.items {
		if item.PerBuyer > 0 {
			v.Limited++
		}
	}
	return v
}

func (v loadView) text() []string {
	lines := []string{fmt.Sprintf("Loaded %s, %d with a limit per buyer. Any that existed were not refilled.", counted(v.Items, "item"), v.Limited)}
	if len(v.Ignored) > 0 {
		names := make([]string, len(v.Ignored))
		for i, name := range v.Ignored {
			names[i] = cell(name)
		}
		lines = append(lines, "Ignored columns: "+strings.Join(names, ", "))
	}
	if !v.Stored {
		lines = append(lines, "No database records the sales, so these items stop selling if Redis loses data.")
	}
	return lines
}
