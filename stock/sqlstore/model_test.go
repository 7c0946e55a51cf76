package sqlstore_test

import (
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch/stock"
)

// model is the contract of stock.Store, written plainly: it keeps no counts, and sums the sales whenever it needs one.
type model map[string]*modelItem

type modelItem struct {
	stock.StoredItem
	restocks map[string]int64
	sales    map[string]stock.Sale
}

func (i *modelItem) units(counts func(stock.Sale) bool) (units int64) {
	for _, s := range i.sales {
		if !s.Refunded && counts(s) {
			units += s.Quantity
		}
	}
	return units
}

func (i *modelItem) stored() stock.StoredItem {
	item := i.StoredItem
	item.Sold = i.units(func(stock.Sale) bool { return true })
	return item
}

func (m model) create(items []stock.Item) (added []stock.StoredItem, err error) {
	next := maps.Clone(m)
	for _, item := range items {
		fresh := stock.StoredItem{Item: item, Prefix: "test", FirstQuantity: item.Quantity, Revision: 1, Generation: 1}
		switch old := next[item.ID]; {
		case old == nil:
		case old.Removed && len(old.sales) == 0:
			fresh.Revision, fresh.Generation = old.Revision+1, old.Generation+1
		case old.FirstQuantity != item.Quantity || old.PerBuyer != item.PerBuyer:
			return nil, stock.ErrConflict
		default:
			continue
		}
		next[item.ID] = &modelItem{fresh, map[string]int64{}, map[string]stock.Sale{}}
		added = append(added, fresh)
	}
	maps.Copy(m, next)
	return added, nil
}

func (m model) change(id string, edit func(*modelItem) error) (stock.StoredItem, error) {
	if m[id] == nil || m[id].Removed {
		return stock.StoredItem{}, stock.ErrNoItem
	}
	if err := edit(m[id]); err != nil {
		return stock.StoredItem{}, err
	}
	return m[id].stored(), nil
}

func (m model) restock(id, restock string, quantity int64) (stock.StoredItem, error) {
	return m.change(id, func(i *modelItem) error {
		switch earlier := i.restocks[restock]; {
		case earlier == quantity:
			return nil
		case earlier != 0:
			return stock.ErrConflict
		case i.Quantity+quantity > stock.MaxQuantity:
			return stock.ErrInvalid
		}
		i.restocks[restock] = quantity
		i.Quantity += quantity
		i.Revision++
		return nil
	})
}

func (m model) reschedule(id string, opens, closes time.Time) (stock.StoredItem, error) {
	return m.change(id, func(i *modelItem) error {
		if !i.Opens.Equal(opens) || !i.Closes.Equal(closes) {
			i.Opens, i.Closes = opens, closes
			i.Revision++
		}
		return nil
	})
}

func (m model) fence(id string) (stock.StoredItem, error) {
	return m.change(id, func(i *modelItem) error {
		i.Generation++
		return nil
	})
}

func (m model) remove(id string) error {
	if m[id] == nil {
		return stock.ErrNoItem
	}
	_, _ = m.fence(id)
	m[id].Removed = true
	return nil
}

func (m model) refuses(s stock.Sale) bool {
	i := m[s.Item]
	if i == nil || i.Removed || i.Generation != s.Generation {
		return true
	}
	if old, recorded := i.sales[s.Order]; recorded {
		return old.Buyer != s.Buyer || old.Quantity != s.Quantity
	}
	bought := i.units(func(other stock.Sale) bool { return other.Buyer == s.Buyer })
	return !s.Refunded && (i.stored().Sold+s.Quantity > i.Quantity || i.PerBuyer > 0 && bought+s.Quantity > i.PerBuyer)
}

func (m model) record(group []stock.Sale) bool {
	if slices.ContainsFunc(group, m.refuses) {
		return false
	}
	for _, s := range group {
		kept, recorded := m[s.Item].sales[s.Order]
		if !recorded {
			kept = s
		}
		kept.Generation, kept.Refunded = 0, kept.Refunded || s.Refunded
		m[s.Item].sales[s.Order] = kept
	}
	return true
}
