package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/redlatch/redlatch/internal/micros"
	"github.com/redlatch/redlatch/stock"
)

var errGuard = errors.New("sqlstore: an item changed in spite of its lock, so nothing was recorded")

// Record commits the groups that it accepts in one transaction, and says which those are. It locks their items, looks
// up their orders and buyers, judges the groups in turn, and writes the outcome with a statement for each table.
func (s *Store) Record(ctx context.Context, groups [][]stock.Sale) ([]bool, error) {
	accepted := make([]bool, len(groups))
	if len(groups) == 0 {
		return accepted, nil
	}
	sales := slices.Concat(groups...)
	if err := s.write(ctx, func(tx session) error {
		l, err := tx.openLedger(ctx, sales)
		if err != nil {
			return err
		}
		for i, group := range groups {
			accepted[i] = l.enter(group)
		}
		return tx.post(ctx, l)
	}); err != nil {
		return nil, err
	}
	return accepted, nil
}

// openLedger locks the items of the sales, and then reads what it takes to judge them.
func (s session) openLedger(ctx context.Context, sales []stock.Sale) (*ledger, error) {
	ids := make([]string, len(sales))
	for i, sale := range sales {
		ids[i] = sale.Item
	}
	items, err := s.items(ctx, ids, locked)
	if err != nil {
		return nil, err
	}

	l := newLedger(items, len(sales))
	var orders, buyers []row
	for _, sale := range sales {
		if !l.current(sale) {
			continue
		}
		orders = append(orders, row{ids: []string{sale.Item, sale.Order}})
		if items[sale.Item].PerBuyer > 0 {
			buyers = append(buyers, row{ids: []string{sale.Item, sale.Buyer}})
		}
	}
	if err := s.lookup(ctx, func(rows *sql.Rows) error {
		sale, err := scanSale(rows)
		l.orders[pair{sale.Item, sale.Order}] = sale
		return err
	}, scannedColumns, "{sales}", sameItem+" AND t.order_id = k.column2", unlocked, orders); err != nil {
		return nil, err
	}
	return l, s.lookup(ctx, func(rows *sql.Rows) error {
		var buyer pair
		var units int64
		err := rows.Scan(&buyer.item, &buyer.id, &units)
		l.bought[buyer] = units
		return err
	}, "item_id, buyer, units", "{buyers}", sameItem+" AND t.buyer = k.column2", unlocked, buyers)
}

// post writes a ledger's changes.
func (s session) post(ctx context.Context, l *ledger) error {
	const sales = "{sales} (" + saleColumns + ")"
	if err := s.insert(ctx, sales, saleRows(l.added)); err != nil {
		return err
	}
	// Each of these exists by now. Unlike an UPDATE, an upsert finds its row by the key whatever the planner thinks.
	if err := s.upsert(ctx, sales, "item_id, order_id", "refunded_at = {now}", saleRows(l.refunded)); err != nil {
		return err
	}
	if err := s.addToBuyers(ctx, l.buyerChanges); err != nil {
		return err
	}
	return s.addToSold(ctx, l)
}

// addToSold is the last guard: whatever the ledger has judged, the database moves a count only for the generation that
// made the sales, and raises it only within the quantity.
func (s session) addToSold(ctx context.Context, l *ledger) error {
	var changes []row
	for id, change := range l.soldChanges {
		if change != 0 { // MySQL might not count the row
			changes = append(changes, row{[]string{id}, []int64{l.items[id].Generation, change}})
		}
	}
	moved, err := s.updateItems(ctx, "sold = t.sold + k.column3",
		sameItem+" AND t.generation = k.column2 AND (k.column3 < 0 OR t.sold + k.column3 <= t.quantity)", changes)
	if err == nil && moved != int64(len(changes)) {
		return errGuard
	}
	return err
}

func (s session) addToBuyers(ctx context.Context, changes map[pair]int64) error {
	var rows []row
	for buyer, change := range changes {
		if change != 0 {
			rows = append(rows, row{[]string{buyer.item, buyer.id}, []int64{change}})
		}
	}
	return s.upsert(ctx, "{buyers} (item_id, buyer, units)", "item_id, buyer", "units = {buyers}.units + {new units}", rows)
}

// saleRows have the saleColumns.
func saleRows(sales []stock.Sale) []row {
	rows := make([]row, len(sales))
	for i, sale := range sales {
		rows[i] = row{[]string{sale.Item, sale.Order, sale.Buyer}, []int64{sale.Quantity, micros.Of(sale.Expires), flag(sale.Events)}}
	}
	return rows
}
