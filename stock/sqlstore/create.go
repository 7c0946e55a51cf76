package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/redlatch/redlatch/stock"
)

// Create adds the items that are absent, or were removed without a sale, and returns those in the order given. It is all
// or nothing, and holds up no sale of an item that exists.
func (s *Store) Create(ctx context.Context, items []stock.Item, prefix string, generation int64) (added []stock.StoredItem, err error) {
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	if err := s.write(ctx, func(tx session) error {
		// An absent item cannot be locked, so creators take turns. Nobody else adds an item, or changes a removed one.
		if _, err := tx.number(ctx, "SELECT version FROM {versions}{lock}"); err != nil {
			return err
		}
		known, err := tx.items(ctx, ids, unlocked)
		if err != nil {
			return err
		}
		sold, err := tx.soldAndRemoved(ctx, known)
		if err != nil {
			return err
		}
		if added, err = additions(items, known, sold, prefix, generation); err != nil {
			return err
		}
		return tx.add(ctx, added)
	}); err != nil {
		return nil, err
	}
	return added, nil
}

// soldAndRemoved returns the removed items that have sales.
func (s session) soldAndRemoved(ctx context.Context, items map[string]stock.StoredItem) (map[string]bool, error) {
	var removed []string
	for id, item := range items {
		if item.Removed {
			removed = append(removed, id)
		}
	}
	sold := map[string]bool{}
	return sold, s.queryRows(ctx, func(rows *sql.Rows) error {
		var id string
		err := rows.Scan(&id)
		sold[id] = true
		return err
	}, "SELECT k.column1 FROM {rows} WHERE (SELECT 1 FROM {sales} AS t WHERE "+sameItem+" LIMIT 1) = 1", itemKeys(removed))
}

// additions returns the items to store, and enters them in known.
func additions(items []stock.Item, known map[string]stock.StoredItem, sold map[string]bool, prefix string, generation int64) (
	added []stock.StoredItem, err error,
) {
	for _, item := range items {
		switch old, exists := known[item.ID]; {
		case !exists || old.Removed && !sold[item.ID]:
			item.Opens, item.Closes = asStored(item.Opens), asStored(item.Closes)
			successor := stock.StoredItem{Item: item, Prefix: prefix, FirstQuantity: item.Quantity, Revision: old.Revision + 1, Generation: generation}
			if exists {
				successor.Generation = old.Generation + 1
			}
			known[item.ID], added = successor, append(added, successor)
		case old.Prefix != prefix:
			return nil, refuse(item.ID, stock.ErrStoreMismatch, fmt.Sprintf("is in the store under the prefix %q, not %q", old.Prefix, prefix))
		case old.FirstQuantity == item.Quantity && old.PerBuyer == item.PerBuyer:
		case old.Removed:
			return nil, refuse(item.ID, stock.ErrConflict, "was removed and has sales; use another id")
		default:
			return nil, refuse(item.ID, stock.ErrConflict, fmt.Sprintf("was created with Quantity %d and PerBuyer %d, not %d and %d",
				old.FirstQuantity, old.PerBuyer, item.Quantity, item.PerBuyer))
		}
	}
	return added, nil
}

func refuse(id string, kind error, why string) error {
	return &stock.ItemError{Item: id, Err: fmt.Errorf("%w: item %q %s", kind, id, why)}
}

func (s session) add(ctx context.Context, items []stock.StoredItem) error {
	var fresh, successors []stock.StoredItem
	var removed []string
	for _, item := range items {
		if item.Revision == 1 {
			fresh = append(fresh, item)
		} else {
			successors, removed = append(successors, item), append(removed, item.ID)
		}
	}
	// These locks come before the inserts. MySQL makes a Record wait for an inserted row, while it may hold one of them.
	if _, err := s.items(ctx, removed, locked); err != nil {
		return err
	}
	if err := s.forget(ctx, itemKeys(removed)); err != nil {
		return err
	}
	if err := s.save(ctx, successors...); err != nil {
		return err
	}
	return s.insert(ctx, "{items} ("+itemColumns+")", itemRows(fresh))
}

// forget deletes what removed items have left behind.
func (s session) forget(ctx context.Context, items []row) error {
	if err := s.remove(ctx, "{restocks}", items); err != nil {
		return err
	}
	return s.remove(ctx, "{buyers}", items) // left over if the sales were deleted by hand
}
