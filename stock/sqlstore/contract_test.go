package sqlstore_test

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
	"github.com/redlatch/redlatch/stock"
)

var (
	itemIDs = []string{"a", "a\x00", "\xff"}

	anItem      = rapid.SampledFrom(itemIDs)
	anID        = rapid.SampledFrom([]string{"o", "O", "o ", "7", "007"})
	aBuyer      = rapid.SampledFrom([]string{"b", "", "B"})
	aQuantity   = rapid.SampledFrom([]int64{1, 2, 1, 3, stock.MaxQuantity - 4})
	aTime       = rapid.SampledFrom([]time.Time{{}, time.UnixMicro(1_000_000), time.UnixMicro(7_258_118_399_999_999)})
	aDefinition = rapid.Custom(func(t *rapid.T) stock.Item {
		return stock.Item{
			ID: anItem.Draw(t, "id"), Quantity: rapid.SampledFrom([]int64{4, 0, stock.MaxQuantity}).Draw(t, "quantity"),
			PerBuyer: rapid.SampledFrom([]int64{2, 0}).Draw(t, "per buyer"), Opens: aTime.Draw(t, "opens"), Closes: aTime.Draw(t, "closes"),
			Retention: rapid.SampledFrom([]time.Duration{0, 1, 87600 * time.Hour}).Draw(t, "retention"),
		}
	})
)

func TestStoreFollowsTheModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		expect.Nil(t, flag.Set("rapid.seed", "1"))
		expect.Nil(t, flag.Set("rapid.checks", "20"))
	}
	each(t, func(t *testing.T, d sqltest.Database) {
		processes := []process{borrowing(t, d), borrowing(t, awkward(t, d))}
		rapid.Check(t, func(t *rapid.T) {
			m := machine{processes[rapid.IntRange(0, 1).Draw(t, "process")], model{}}
			for _, table := range []string{"items", "sales", "buyers", "restocks"} {
				m.exec("DELETE FROM redlatch_stock_" + table)
			}
			m.create(t)
			t.Repeat(map[string]func(*rapid.T){
				"record": m.record, "record more": m.record, "create": m.create, "change": m.change, "read": m.read,
			})
			m.read(t)
		})
	})
}

// machine does each thing to both a store and the model.
type machine struct {
	process
	model model
}

func agree[T comparable](t *rapid.T, got []T, err error, want []T, wantErr error) {
	t.Helper()
	if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
		t.Fatalf("got  %+v, %v\nwant %+v, %v", got, err, want, wantErr)
	}
}

func (m machine) create(t *rapid.T) {
	items := rapid.SliceOfN(aDefinition, 1, 3).Draw(t, "items")
	got, err := m.Create(m.ctx, items, "test", 1)
	want, wantErr := m.model.create(items)
	agree(t, got, err, want, wantErr)
}

func (m machine) change(t *rapid.T) {
	var got, want stock.StoredItem
	var err, wantErr error
	switch id := anItem.Draw(t, "id"); rapid.SampledFrom([]string{"restock", "fence", "restock", "reschedule", "remove"}).Draw(t, "change") {
	case "restock":
		restock, quantity := anID.Draw(t, "restock"), aQuantity.Draw(t, "quantity")
		got, err = m.Restock(m.ctx, id, restock, quantity)
		want, wantErr = m.model.restock(id, restock, quantity)
	case "reschedule":
		opens, closes := aTime.Draw(t, "opens"), aTime.Draw(t, "closes")
		got, err = m.Reschedule(m.ctx, id, opens, closes)
		want, wantErr = m.model.reschedule(id, opens, closes)
	case "fence":
		got, err = m.Fence(m.ctx, id)
		want, wantErr = m.model.fence(id)
	case "remove":
		err, wantErr = m.Remove(m.ctx, id), m.model.remove(id)
	}
	agree(t, []stock.StoredItem{got}, err, []stock.StoredItem{want}, wantErr)
}

// group is mostly of the current generations, and often repeats or refunds what is recorded.
func (m machine) group(t *rapid.T) (group []stock.Sale) {
	order, buyer, lines := anID.Draw(t, "order"), aBuyer.Draw(t, "buyer"), rapid.SampledFrom([]int{1, 1, 2}).Draw(t, "lines")
	for _, id := range rapid.Permutation(itemIDs).Draw(t, "items")[:lines] {
		s := sale(id, order, buyer, aQuantity.Draw(t, "quantity"))
		if item := m.model[id]; item != nil {
			if old, recorded := item.sales[order]; recorded && rapid.Bool().Draw(t, "repeat") {
				s = old
			}
			s.Generation = item.Generation + rapid.SampledFrom([]int64{0, 0, 0, 0, -1, 1}).Draw(t, "generation")
		}
		s.Expires, s.Refunded = aTime.Draw(t, "expires"), lines == 1 && rapid.IntRange(0, 3).Draw(t, "refund") == 3
		group = append(group, s)
	}
	return group
}

func (m machine) record(t *rapid.T) {
	groups := rapid.SliceOfN(rapid.Custom(m.group), 0, 8).Draw(t, "groups")
	groups = append(groups, groups[:rapid.IntRange(0, len(groups)).Draw(t, "repeated")]...)
	var want []bool
	for _, group := range groups {
		want = append(want, m.model.record(group))
	}
	got, err := m.Record(m.ctx, groups)
	agree(t, got, err, want, nil)
}

func (m machine) read(t *rapid.T) {
	var live []string
	for _, id := range itemIDs {
		got, err := m.Item(m.ctx, id)
		sales, salesErr := collect(m.Sales(m.ctx, id))
		item := m.model[id]
		if item == nil {
			agree[bool](t, nil, err, nil, stock.ErrNoItem)
		} else {
			agree(t, []stock.StoredItem{got}, err, []stock.StoredItem{item.stored()}, nil)
		}
		if item == nil || item.Removed {
			agree(t, sales, salesErr, nil, stock.ErrNoItem)
			continue
		}
		live = append(live, id)
		agree(t, sales, salesErr, slices.SortedFunc(maps.Values(item.sales), func(a, b stock.Sale) int { return strings.Compare(a.Order, b.Order) }), nil)
	}
	ids, err := collect(m.IDs(m.ctx))
	agree(t, ids, err, live, nil)
}
