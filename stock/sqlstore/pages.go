package sqlstore

import (
	"context"
	"database/sql"
	"iter"
	"strconv"

	"github.com/redlatch/redlatch/internal/micros"
	"github.com/redlatch/redlatch/stock"
)

const pageRows = 2000

// IDs yields the items that are not removed, in the order of their bytes. It holds no connection while it yields.
func (s *Store) IDs(ctx context.Context) iter.Seq2[string, error] {
	return pages(ctx, s, func(tx session, after string) (ids []string, err error) {
		err = tx.query(ctx, func(rows *sql.Rows) error {
			var id string
			err := rows.Scan(&id)
			ids = append(ids, id)
			return err
		}, "SELECT item_id FROM {items}{by key} WHERE item_id > ? AND removed = 0 ORDER BY item_id LIMIT "+strconv.Itoa(pageRows), tx.id(after))
		return ids, err
	})
}

// Sales yields an item's sales, refunded ones included, by order id. It holds no connection while it yields.
func (s *Store) Sales(ctx context.Context, id string) iter.Seq2[stock.Sale, error] {
	return pages(ctx, s, func(tx session, after stock.Sale) (sales []stock.Sale, err error) {
		if after.Order == "" {
			if _, err := tx.liveItem(ctx, id, unlocked); err != nil {
				return nil, err
			}
		}
		err = tx.query(ctx, func(rows *sql.Rows) error {
			sale, err := scanSale(rows)
			sales = append(sales, sale)
			return err
		}, "SELECT "+scannedColumns+" FROM {sales}{by key} WHERE item_id = ? AND order_id > ? ORDER BY order_id LIMIT "+strconv.Itoa(pageRows),
			tx.id(id), tx.id(after.Order))
		return sales, err
	})
}

const scannedColumns = saleColumns + ", refunded_at IS NOT NULL"

func scanSale(rows *sql.Rows) (sale stock.Sale, err error) {
	var expires int64
	err = rows.Scan(&sale.Item, &sale.Order, &sale.Buyer, &sale.Quantity, &expires, &sale.Events, &sale.Refunded)
	sale.Expires = micros.Time(expires)
	return sale, err
}

// pages yields what fetch finds after the last value of the page before, or at first after the zero value.
func pages[T any](ctx context.Context, s *Store, fetch func(tx session, after T) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero, last T
		for {
			var page []T
			if err := s.read(ctx, func(tx session) (err error) {
				page, err = fetch(tx, last)
				return err
			}); err != nil {
				yield(zero, err)
				return
			}
			for _, last = range page {
				if !yield(last, nil) {
					return
				}
			}
			if len(page) < pageRows {
				return
			}
		}
	}
}
