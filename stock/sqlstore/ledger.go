package sqlstore

import "github.com/redlatch/redlatch/stock"

// pair names an order or a buyer of an item.
type pair struct{ item, id string }

// ledger judges the groups of one Record against what was read under the items' locks, and collects their changes.
type ledger struct {
	items  map[string]stock.StoredItem // as read
	bought map[pair]int64              // as read, for items with a limit
	orders map[pair]stock.Sale         // as read, and as entered since

	added, refunded []stock.Sale // each has an order at most once
	soldChanges     map[string]int64
	buyerChanges    map[pair]int64
}

func newLedger(items map[string]stock.StoredItem, sales int) *ledger {
	return &ledger{
		items: items, bought: map[pair]int64{}, orders: make(map[pair]stock.Sale, sales),
		soldChanges: map[string]int64{}, buyerChanges: map[pair]int64{},
	}
}

// enter applies all of a group or none of it, and says which. Its sales are of different items, so none bears on another.
func (l *ledger) enter(group []stock.Sale) bool {
	for _, sale := range group {
		if !l.allows(sale) {
			return false
		}
	}
	for _, sale := range group {
		l.apply(sale)
	}
	return true
}

// current reports whether a sale comes from the copy in Redis that its item goes by.
func (l *ledger) current(sale stock.Sale) bool {
	item, exists := l.items[sale.Item]
	return exists && !item.Removed && item.Generation == sale.Generation
}

func (l *ledger) allows(sale stock.Sale) bool {
	if !l.current(sale) {
		return false
	}
	if recorded, exists := l.orders[pair{sale.Item, sale.Order}]; exists {
		return recorded.Request == sale.Request
	}
	if sale.Refunded {
		return true
	}
	item, buyer := l.items[sale.Item], pair{sale.Item, sale.Buyer}
	return item.Sold+l.soldChanges[item.ID]+sale.Quantity <= item.Quantity &&
		(item.PerBuyer == 0 || l.bought[buyer]+l.buyerChanges[buyer]+sale.Quantity <= item.PerBuyer)
}

// apply takes the refund of an unrecorded sale as the sale and then its refund.
func (l *ledger) apply(sale stock.Sale) {
	order := pair{sale.Item, sale.Order}
	recorded, exists := l.orders[order]
	if !exists {
		l.added = append(l.added, sale)
		l.count(sale, sale.Quantity)
	}
	if sale.Refunded && !recorded.Refunded {
		l.refunded = append(l.refunded, sale)
		l.count(sale, -sale.Quantity)
	}
	if !recorded.Refunded {
		l.orders[order] = sale
	}
}

func (l *ledger) count(sale stock.Sale, units int64) {
	l.soldChanges[sale.Item] += units
	if l.items[sale.Item].PerBuyer > 0 {
		l.buyerChanges[pair{sale.Item, sale.Buyer}] += units
	}
}
