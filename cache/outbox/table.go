package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// batchRows is the most rows that one statement reads or deletes.
const batchRows = 256

// table runs the outbox's statements. No method keeps a connection, a transaction or a lock once it has returned.
type table struct {
	*sqlkit.Tables
	db     *sql.DB
	syntax *syntax
}

// query returns what scan makes of each row. It checks the version first.
func query[T any](ctx context.Context, t *table, scan func(*sql.Rows, *T) error, statement string, args ...any) (found []T, err error) {
	err = t.Briefly(ctx, t.db, func(ctx context.Context, s sqlkit.Session) error {
		if err := t.CheckVersion(ctx, s); err != nil {
			return err
		}
		return t.Query(ctx, s, func(rows *sql.Rows) error {
			var item T
			err := scan(rows, &item)
			found = append(found, item)
			return err
		}, statement, args...)
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (t *table) insert(ctx context.Context, tx Execer, cacheName string, r row) error {
	_, err := tx.ExecContext(ctx, t.Render("INSERT INTO {table} (id, cache_name, kind, names, created_ms) VALUES (?, ?, ?, ?, {now})"),
		r.id, []byte(cacheName), string(r.kind), r.names)
	return t.Failed("insert into", err)
}

// waiting says for each cache whether it has rows. It costs one look at the index for each, however long the backlog.
func (t *table) waiting(ctx context.Context, cacheNames []string) ([]bool, error) {
	waiting := make([]bool, len(cacheNames))
	for start := 0; start < len(cacheNames); start += batchRows { // databases limit the columns of a result
		var args, columns []any
		for i := start; i < min(start+batchRows, len(cacheNames)); i++ {
			args, columns = append(args, []byte(cacheNames[i])), append(columns, &waiting[i])
		}
		if _, err := query(ctx, t, func(rows *sql.Rows, _ *struct{}) error { return rows.Scan(columns...) },
			"SELECT "+sqlkit.List("(SELECT MIN(id) FROM {table} WHERE cache_name = ?) IS NOT NULL", ", ", len(args)), args...); err != nil {
			return nil, err
		}
	}
	return waiting, nil
}

// batch returns a cache's next rows by id. It locks nothing, so several relays may get the same rows.
func (t *table) batch(ctx context.Context, cacheName, after string) ([]row, error) {
	return query(ctx, t, func(rows *sql.Rows, r *row) error { return rows.Scan(&r.id, &r.kind, &r.names) },
		fmt.Sprint("SELECT id, kind, names FROM {table} WHERE cache_name = ? AND id > ? ORDER BY id LIMIT ", batchRows), []byte(cacheName), after)
}

// remove names every row, because a range could take in one that was committed after the others were read.
func (t *table) remove(ctx context.Context, rows []row) error {
	for chunk := range slices.Chunk(rows, batchRows) {
		ids := make([]any, len(chunk))
		for i, r := range chunk {
			ids[i] = r.id
		}
		if err := t.Briefly(ctx, t.db, func(ctx context.Context, s sqlkit.Session) error {
			_, err := s.ExecContext(ctx, t.Render(t.syntax.remove(len(ids))), ids...)
			return t.Failed("delete from", err)
		}); err != nil {
			return err
		}
	}
	return nil
}
