package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/stock"
)

func newStockList(f *stockFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "list",
		Short:             "List the items and their levels",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(exitFailed, func(cmd *cobra.Command, _ []string) error {
			return f.run(cmd.Context(), false, func(ctx context.Context, s shop) (view, error) { return s.list(ctx) })
		}),
	}
}

func newStockShow(f *stockFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "show ITEM [ORDER]",
		Short: "Show an item, or one of its orders",
		Args:  cobra.RangeArgs(1, 2),
		RunE: action(exitFailed, func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), false, func(ctx context.Context, s shop) (view, error) {
				if len(args) == 2 {
					return s.showOrder(ctx, args[0], args[1])
				}
				return s.show(ctx, args[0])
			})
		}),
	}
}

func (s shop) list(ctx context.Context) (view, error) {
	statuses, err := s.List(ctx)
	if err != nil {
		return nil, reword(err)
	}
	list := make(itemsView, len(statuses))
	for i, status := range statuses {
		list[i] = newItemView(status)
	}
	return list, nil
}

func (s shop) show(ctx context.Context, item string) (view, error) {
	status, err := s.status(ctx, item)
	if err != nil {
		return nil, err
	}
	return newItemView(status), nil
}

func (s shop) showOrder(ctx context.Context, item, id string) (view, error) {
	o, err := s.Order(ctx, item, id)
	if errors.Is(err, stock.ErrNoOrder) {
		return nil, fmt.Errorf("item %q has no order %q; it was never accepted, or its hold was lost with Redis's data", item, id)
	}
	if err != nil {
		return nil, s.explain(ctx, item, err)
	}
	return orderView{newItemName(item), id, exactBytes(id), o.Buyer, exactBytes(o.Buyer), o.Quantity, o.State, toMoment(o.Expires)}, nil
}

type itemName struct {
	Item      string `json:"item"`
	ItemBytes []byte `json:"item_base64,omitempty"`
}

func newItemName(id string) itemName { return itemName{id, exactBytes(id)} }

type levelsView struct {
	Free int64 `json:"free"`
	Held int64 `json:"held"`
	Sold int64 `json:"sold"`
}

type itemView struct {
	itemName
	Phase    stock.Phase `json:"phase"`
	Quantity int64       `json:"quantity"`
	levelsView
	PerBuyer  int64      `json:"per_buyer"`
	Opens     *time.Time `json:"opens"`
	Closes    *time.Time `json:"closes"`
	Retention seconds    `json:"retention_seconds"`
	Stored    bool       `json:"stored"`
	Lost      bool       `json:"lost"`
}

// termsLost reports whether Redis has nothing of a stopped item but its id. Any other item has a retention.
func termsLost(s stock.Status) bool { return s.Retention == 0 }

func newItemView(s stock.Status) itemView {
	return itemView{
		newItemName(s.ID), s.Phase, s.Quantity, levelsView(s.Levels),
		s.PerBuyer, toMoment(s.Opens), toMoment(s.Closes), toSeconds(s.Retention), s.Stored, termsLost(s),
	}
}

const itemHeadings = "ITEM\tPHASE\tQUANTITY\tFREE\tHELD\tSOLD\tPER BUYER\tDATABASE"

func (v itemView) row() string {
	if v.Lost {
		return fmt.Sprintf("%s\t%s\t?\t?\t?\t?\t?\t?", cell(v.Item), v.Phase)
	}
	limit, stored := "-", "no"
	if v.PerBuyer > 0 {
		limit = strconv.FormatInt(v.PerBuyer, 10)
	}
	if v.Stored {
		stored = "yes"
	}
	return fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d\t%s\t%s", cell(v.Item), v.Phase, v.Quantity, v.Free, v.Held, v.Sold, limit, stored)
}

func (v itemView) text() []string {
	lines := []string{itemHeadings, v.row()}
	if v.Opens != nil || v.Closes != nil {
		lines = append(lines, "", "OPENS\tCLOSES", momentCell(v.Opens)+"\t"+momentCell(v.Closes))
	}
	if v.Phase == stock.Stopped {
		lines = append(lines, "", "Redis may have lost sales of this item; "+v.cure()+".")
	}
	return lines
}

type itemsView []itemView

func (list itemsView) text() []string {
	if len(list) == 0 {
		return []string{`There are no items. "redlatch stock load" makes some; --prefix and --db say where to look.`}
	}
	lines := []string{itemHeadings}
	for _, v := range list {
		lines = append(lines, v.row())
	}
	if slices.ContainsFunc(list, func(v itemView) bool { return v.Phase == stock.Stopped }) {
		lines = append(lines, "", `Redis may have lost sales of a stopped item; "redlatch stock show ITEM" says what to do.`)
	}
	return lines
}

type orderView struct {
	itemName
	Order      string      `json:"order"`
	OrderBytes []byte      `json:"order_base64,omitempty"`
	Buyer      string      `json:"buyer"`
	BuyerBytes []byte      `json:"buyer_base64,omitempty"`
	Quantity   int64       `json:"quantity"`
	State      stock.State `json:"state"`
	Expires    *time.Time  `json:"expires"`
}

func (v orderView) text() []string {
	return []string{
		"ITEM\tORDER\tSTATE\tBUYER\tQUANTITY\tHELD UNTIL",
		fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%s", cell(v.Item), cell(v.Order), v.State, cell(v.Buyer), v.Quantity, momentCell(v.holdEnds())),
	}
}

// holdEnds is nil once the expiry has no bearing on the order.
func (v orderView) holdEnds() *time.Time {
	if v.State == stock.Reserved || v.State == stock.Lapsed {
		return v.Expires
	}
	return nil
}
