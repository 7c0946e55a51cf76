package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/micros"
	"github.com/redlatch/redlatch/stock"
)

const sameItem = "t.item_id = k.column1"

// Item returns an item, even a removed one.
func (s *Store) Item(ctx context.Context, id string) (item stock.StoredItem, err error) {
	err = s.read(ctx, func(tx session) error {
		item, err = tx.item(ctx, id, unlocked)
		return err
	})
	return item, err
}

// Restock adds to an item's quantity, once for each restock id.
func (s *Store) Restock(ctx context.Context, id, restock string, quantity int64) (stock.StoredItem, error) {
	return s.change(ctx, id, func(tx session, item *stock.StoredItem) error {
		var earlier sql.NullInt64
		if err := tx.query(ctx, func(rows *sql.Rows) error { return rows.Scan(&earlier) },
			"SELECT quantity FROM {restocks} WHERE item_id = ? AND restock_id = ?", tx.id(id), tx.id(restock)); err != nil {
			return err
		}
		switch {
		case earlier.Valid && earlier.Int64 == quantity:
			return nil
		case earlier.Valid:
			return fmt.Errorf("%w: restock %q of item %q added %d units, not %d", stock.ErrConflict, restock, id, earlier.Int64, quantity)
		case quantity > stock.MaxQuantity-item.Quantity:
			return fmt.Errorf("%w: item %q has %d units, and %d more would pass %d", stock.ErrInvalid, id, item.Quantity, quantity, stock.MaxQuantity)
		}
		item.Quantity += quantity
		item.Revision++
		return tx.insert(ctx, "{restocks} (item_id, restock_id, quantity)", []row{{[]string{id, restock}, []int64{quantity}}})
	})
}

// Reschedule sets an item's opening and closing times. If it has those already, its revision stays.
func (s *Store) Reschedule(ctx context.Context, id string, opens, closes time.Time) (stock.StoredItem, error) {
	return s.change(ctx, id, func(_ session, item *stock.StoredItem) error {
		if micros.Of(opens) != micros.Of(item.Opens) || micros.Of(closes) != micros.Of(item.Closes) {
			item.Opens, item.Closes = asStored(opens), asStored(closes)
			item.Revision++
		}
		return nil
	})
}

// Remove marks an item as removed, and keeps its sales.
func (s *Store) Remove(ctx context.Context, id string) error {
	return s.write(ctx, func(tx session) error {
		item, err := tx.item(ctx, id, locked)
		if err != nil || item.Removed {
			return err
		}
		item.Removed = true
		item.Generation++
		return tx.save(ctx, item)
	})
}

// Fence raises an item's generation, and recounts its sold units, and each buyer's, from its sales. It waits for the
// item's lock, so every Record of the earlier generation has either committed or will be refused.
func (s *Store) Fence(ctx context.Context, id string) (stock.StoredItem, error) {
	return s.change(ctx, id, func(tx session, item *stock.StoredItem) (err error) {
		item.Generation++
		item.Sold, err = tx.number(ctx, "SELECT COALESCE(SUM(quantity), 0) FROM {sales} WHERE item_id = ? AND refunded_at IS NULL", tx.id(id))
		if err != nil || item.PerBuyer == 0 {
			return err
		}
		return tx.recountBuyers(ctx, id)
	})
}

// recountBuyers corrects the counts that are wrong, which are none unless somebody has edited the tables. So it first
// compares by a checksum, which takes no memory. A GROUP BY over many buyers would be slow, on the database's disk.
func (s session) recountBuyers(ctx context.Context, id string) error {
	salesLessCounts := func(add func(buyer []byte, units int64)) error {
		var buyer sql.RawBytes
		var units int64
		return s.query(ctx, func(rows *sql.Rows) error {
			err := rows.Scan(&buyer, &units)
			add(buyer, units)
			return err
		}, "SELECT buyer, quantity FROM {sales} WHERE item_id = ? AND refunded_at IS NULL "+
			"UNION ALL SELECT buyer, -units FROM {buyers} WHERE item_id = ?", s.id(id), s.id(id))
	}
	seed, checksum := maphash.MakeSeed(), uint64(0)
	if err := salesLessCounts(func(buyer []byte, units int64) { checksum += maphash.Bytes(seed, buyer) * uint64(units) }); err != nil || checksum == 0 {
		return err
	}
	differences := map[pair]int64{}
	if err := salesLessCounts(func(buyer []byte, units int64) { differences[pair{id, string(buyer)}] += units }); err != nil {
		return err
	}
	return s.addToBuyers(ctx, differences)
}

// change locks an item that is not removed, and saves what edit makes of it.
func (s *Store) change(ctx context.Context, id string, edit func(session, *stock.StoredItem) error) (item stock.StoredItem, err error) {
	if err := s.write(ctx, func(tx session) error {
		before, err := tx.liveItem(ctx, id, locked)
		if err != nil {
			return err
		}
		item = before
		if err := edit(tx, &item); err != nil || item == before {
			return err
		}
		return tx.save(ctx, item)
	}); err != nil {
		return stock.StoredItem{}, err
	}
	return item, nil
}

// items returns those of the items that exist. Every call locks in the order of the ids, so none deadlock.
func (s session) items(ctx context.Context, ids []string, lock locking) (map[string]stock.StoredItem, error) {
	items := map[string]stock.StoredItem{}
	err := s.lookup(ctx, func(rows *sql.Rows) error {
		var i stock.StoredItem
		var opens, closes int64
		err := rows.Scan(&i.ID, &i.Prefix, &i.FirstQuantity, &i.Quantity, &i.Sold, &i.PerBuyer, &opens, &closes, &i.Retention, &i.Revision, &i.Generation, &i.Removed)
		i.Opens, i.Closes = micros.Time(opens), micros.Time(closes)
		items[i.ID] = i
		return err
	}, itemColumns, "{items}", sameItem, lock, itemKeys(ids))
	return items, err
}

func (s session) item(ctx context.Context, id string, lock locking) (stock.StoredItem, error) {
	items, err := s.items(ctx, []string{id}, lock)
	if err == nil && len(items) == 0 {
		err = fmt.Errorf("%w: %q", stock.ErrNoItem, id)
	}
	return items[id], err
}

func (s session) liveItem(ctx context.Context, id string, lock locking) (stock.StoredItem, error) {
	item, err := s.item(ctx, id, lock)
	if err == nil && item.Removed {
		err = fmt.Errorf("%w: %q was removed", stock.ErrNoItem, id)
	}
	return item, err
}

// save overwrites items that the session has locked.
func (s session) save(ctx context.Context, items ...stock.StoredItem) error {
	var assignments []string
	for i, column := range strings.Split(itemColumns, ", ")[1:] {
		assignments = append(assignments, column+" = k."+columnName(i+1))
	}
	_, err := s.updateItems(ctx, strings.Join(assignments, ", "), sameItem, itemRows(items))
	return err
}

// itemKeys has each id once, in order.
func itemKeys(ids []string) (keys []row) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		keys = append(keys, row{ids: []string{id}})
	}
	return keys
}

// itemRows have the itemColumns.
func itemRows(items []stock.StoredItem) (rows []row) {
	for _, i := range items {
		rows = append(rows, row{[]string{i.ID, i.Prefix}, []int64{
			i.FirstQuantity, i.Quantity, i.Sold, i.PerBuyer, micros.Of(i.Opens), micros.Of(i.Closes), int64(i.Retention), i.Revision, i.Generation, flag(i.Removed),
		}})
	}
	return rows
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func asStored(t time.Time) time.Time { return micros.Time(micros.Of(t)) }
