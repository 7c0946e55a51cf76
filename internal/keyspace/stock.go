package keyspace

// Stock is the keys of a prefix's stock. All are in one slot, so that one script can take a cart's items.
type Stock struct {
	// Catalog is the hash that lists the items, and Locks the lock table in its slot.
	Catalog, Locks string
}

// Stock returns the keys of the stock.
func (s Space) Stock() Stock {
	home := ShardOf(string(s))
	return Stock{Catalog: string(s) + ":{" + tags[home] + "}:stock", Locks: s.Locks()[home]}
}

// Item returns the hash of an item, given its escaped id.
func (s Stock) Item(escaped string) string { return s.Catalog + ":" + escaped }
