package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch/stock"
)

// itemsAtOnce is small because each item's sale waits while it is compared.
const itemsAtOnce = 4

func newStockReconcile(f *stockFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reconcile [ITEM...]",
		Short: "Compare items in Redis with their database, and repair them if told to",
		Long: `Compare items in Redis with their database, order by order. An item's sale waits meanwhile.

The exit code is 5 if they differ, or with --repair, if they still do.`,
	}
	all := cmd.Flags().Bool("all", false, "compare every item of the database")
	repair := cmd.Flags().Bool("repair", false, "make Redis agree with the database")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case *all == (len(args) > 0):
			return errors.New("give either items or --all")
		case f.givenDB() == "":
			return errors.New("there is no database to compare Redis with; " + giveDB)
		}
		return nil
	}
	cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
		return f.run(cmd.Context(), false, func(ctx context.Context, s shop) (view, error) {
			ids, err := s.storedIDs(ctx, args)
			if err != nil {
				return nil, err
			}
			return s.reconcile(ctx, ids, *repair)
		})
	})
	return cmd
}

// storedIDs returns the named items, or else all. Shelf.List would rebuild the lost ones before they could be reported.
func (s shop) storedIDs(ctx context.Context, named []string) (ids []string, err error) {
	if len(named) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	}
	for id, err := range s.store.IDs(ctx) {
		if err != nil {
			return nil, reword(err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// reconcile starts no item after a failure or an interrupt, and still reports those that it has done.
func (s shop) reconcile(ctx context.Context, ids []string, repair bool) (view, error) {
	reports := make(reportsView, len(ids))
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(itemsAtOnce)
	for i, id := range ids {
		group.Go(func() (err error) {
			if going.Err() != nil {
				return reword(going.Err())
			}
			reports[i], err = s.examine(ctx, id, repair)
			return s.explain(ctx, id, err)
		})
	}
	err := group.Wait()
	reports = slices.DeleteFunc(reports, func(r reportView) bool { return r.Item == "" })
	switch {
	case err != nil && len(reports) == 0:
		return nil, err
	case err != nil:
		return reports, fmt.Errorf("stopped after %d of %d items: %w", len(reports), len(ids), err)
	case slices.ContainsFunc(reports, func(r reportView) bool { return r.Remaining > 0 }):
		return reports, &exitError{exitDiffers, errors.New(either(repair,
			"differences remain that a repair cannot mend; run the command without --repair to see them",
			"Redis and the database differ; --repair mends that"))}
	}
	return reports, nil
}

func (s shop) examine(ctx context.Context, id string, repair bool) (reportView, error) {
	report, err := either(repair, s.Reconcile, s.Audit)(ctx, id)
	left := report
	if err == nil && repair && report.Count > 0 { // no repair takes back units that were oversold
		left, err = s.Audit(ctx, id)
	}
	if err != nil {
		return reportView{}, err
	}
	return newReportView(report, left.Count), nil
}

type differenceView struct {
	Subject string `json:"subject"`
	Redis   string `json:"redis"`
	Store   string `json:"database"`
}

type reportView struct {
	itemName
	Redis       levelsView       `json:"redis"`
	Store       levelsView       `json:"database"`
	Sales       int              `json:"sales"`
	Pending     int              `json:"pending"`
	Count       int              `json:"found"`
	Remaining   int              `json:"remaining"`
	Differences []differenceView `json:"differences"`
}

func newReportView(r stock.Report, remaining int) reportView {
	v := reportView{newItemName(r.Item), levelsView(r.Redis), levelsView(r.Store), r.Sales, r.Pending, r.Count, remaining, []differenceView{}}
	for _, d := range r.Differences {
		v.Differences = append(v.Differences, differenceView(d))
	}
	return v
}

type reportsView []reportView

func (reports reportsView) text() []string {
	lines := []string{"ITEM\tSUBJECT\tREDIS\tDATABASE"}
	var differing, repaired int
	for _, r := range reports {
		for _, d := range r.Differences { // the library has quoted the ids in them
			lines = append(lines, strings.Join([]string{cell(r.Item), d.Subject, d.Redis, d.Store}, "\t"))
		}
		if more := r.Count - len(r.Differences); more > 0 {
			lines = append(lines, fmt.Sprintf("%s\tand %d more\t-\t-", cell(r.Item), more))
		}
		if r.Remaining > 0 {
			differing++
		} else if r.Count > 0 {
			repaired++
		}
	}
	summary := fmt.Sprintf("Compared %s: %d in agreement, %d repaired, %d different.",
		counted(len(reports), "item"), len(reports)-differing-repaired, repaired, differing)
	if differing+repaired == 0 {
		return []string{summary}
	}
	return append(lines, "", summary)
}
