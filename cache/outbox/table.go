package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"
)

const (
	// batchRows is the most rows that one statement reads or deletes.
	batchRows = 256
	// sqlTimeout keeps a dead connection from stopping a relay for good.
	sqlTimeout = 30 * time.Second
)

// table runs the outbox's statements. No method keeps a connection, a transaction or a lock once it has returned.
type table struct {
	db     *sql.DB
	name   string
	syntax *syntax
}

// session is a *sql.DB or a *sql.Tx.
type session interface {
	Execer
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (t *table) render(statement string) string { return t.syntax.render(statement, t.name) }

// isolated runs work at the dialect's isolation level.
func (t *table) isolated(ctx context.Context, work func(context.Context, session) error) error {
	ctx, cancel := context.WithTimeout(ctx, sqlTimeout)
	defer cancel()
	if t.syntax.isolation == sql.LevelDefault {
		return work(ctx, t.db)
	}
	return transact(ctx, t.db, &sql.TxOptions{Isolation: t.syntax.isolation}, func(tx *sql.Tx) error { return work(ctx, tx) })
}

// transact commits if work returns nil, and otherwise rolls back, also after a panic.
func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("outbox: begin: %w", err)
	}
	defer tx.Rollback() //nolint:errcheck // after a commit it does nothing, and otherwise there is a better error
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		if ctx.Err() != nil { // database/sql may say only that the transaction is done
			return fmt.Errorf("outbox: commit: %w (%w)", err, ctx.Err())
		}
		return fmt.Errorf("outbox: commit: %w", err)
	}
	return nil
}

// query returns what scan makes of each row. It checks the version first, because a newer release may migrate the table
// at any time, and its rows may mean something else.
func query[T any](ctx context.Context, t *table, scan func(*sql.Rows, *T) error, statement string, args ...any) (found []T, err error) {
	err = t.isolated(ctx, func(ctx context.Context, s session) error {
		if err := t.checkVersion(ctx, s); err != nil {
			return err
		}
		rows, err := s.QueryContext(ctx, t.render(statement), args...)
		if err != nil {
			return t.failed("read", err)
		}
		defer rows.Close()
		for rows.Next() {
			var item T
			if err := scan(rows, &item); err != nil {
				return t.failed("read", err)
			}
			found = append(found, item)
		}
		return t.failed("read", rows.Err())
	})
	return found, err
}

func (t *table) insert(ctx context.Context, tx Execer, cacheName string, r row) error {
	_, err := tx.ExecContext(ctx, t.render("INSERT INTO {table} (id, cache_name, kind, names, created_ms) VALUES (?, ?, ?, ?, {now})"),
		r.id, []byte(cacheName), string(r.kind), r.names)
	return t.failed("insert into", err)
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
			"SELECT "+list("(SELECT MIN(id) FROM {table} WHERE cache_name = ?) IS NOT NULL", ", ", len(args)), args...); err != nil {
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
		if err := t.isolated(ctx, func(ctx context.Context, s session) error {
			_, err := s.ExecContext(ctx, t.render(t.syntax.remove(len(ids))), ids...)
			return t.failed("delete from", err)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox: %s %s: %w", verb, t.name, err)
}
