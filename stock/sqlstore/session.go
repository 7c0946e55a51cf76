package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/sqlkit"
)

// session runs the statements of one attempt at a call. Its methods on lists send nothing for an empty one.
type session struct {
	tables *sqlkit.Tables
	syntax *syntax
	sql    sqlkit.Session
}

// id is the argument that stands for an id.
func (s session) id(id string) any {
	if s.tables.Dialect == sqlkit.SQLite {
		return id
	}
	return []byte(id)
}

func (s session) query(ctx context.Context, scan func(*sql.Rows) error, statement string, args ...any) error {
	return s.tables.Query(ctx, s.sql, scan, statement, args...)
}

// number returns what a query finds, or 0 if it finds no row.
func (s session) number(ctx context.Context, statement string, args ...any) (number int64, err error) {
	err = s.query(ctx, func(rows *sql.Rows) error { return rows.Scan(&number) }, statement, args...)
	return number, err
}

// exec returns the number of rows affected.
func (s session) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := s.sql.ExecContext(ctx, s.tables.Render(statement), args...)
	if err != nil {
		return 0, s.tables.Failed("write to", err)
	}
	affected, err := result.RowsAffected()
	return affected, s.tables.Failed("write to", err)
}

// queryRows runs a query with the rows as k in place of {rows}, in their order and in as many parts as it takes.
func (s session) queryRows(ctx context.Context, scan func(*sql.Rows) error, statement string, rows []row) error {
	for part := range slices.Chunk(rows, s.syntax.maxRows) {
		text, args := s.syntax.table(part)
		if err := s.query(ctx, scan, strings.Replace(statement, "{rows}", text, 1), args...); err != nil {
			return err
		}
	}
	return nil
}

// execRows is like queryRows, with the rows in the given form.
func (s session) execRows(ctx context.Context, statement string, form func([]row) (string, []any), rows []row) (affected int64, err error) {
	for part := range slices.Chunk(rows, s.syntax.maxRows) {
		text, args := form(part)
		count, err := s.exec(ctx, strings.Replace(statement, "{rows}", text, 1), args...)
		if err != nil {
			return 0, err
		}
		affected += count
	}
	return affected, nil
}

// locking says whether a lookup locks what it finds.
type locking string

const (
	unlocked locking = ""
	locked   locking = "{lock}"
)

// lookup scans columns of the rows of table t that match one of the keys, k.
func (s session) lookup(ctx context.Context, scan func(*sql.Rows) error, columns, table, match string, lock locking, keys []row) error {
	return s.queryRows(ctx, scan, fmt.Sprintf(s.syntax.lookup, table, match, columns, lock), keys)
}

// insert adds rows to a table, which is given with its columns.
func (s session) insert(ctx context.Context, table string, rows []row) error {
	_, err := s.execRows(ctx, "INSERT INTO "+table+" {rows}", s.syntax.values, rows)
	return err
}

// upsert is insert, except that a row whose key exists gets the assignment instead.
func (s session) upsert(ctx context.Context, table, key, assignment string, rows []row) error {
	_, err := s.execRows(ctx, "INSERT INTO "+table+" {rows}"+fmt.Sprintf(s.syntax.upsert, key, assignment), s.syntax.values, rows)
	return err
}

// updateItems changes the items, t, that match one of the rows, k, and counts them. MySQL may leave out of the count an
// item whose values stay the same.
func (s session) updateItems(ctx context.Context, assignments, match string, rows []row) (int64, error) {
	return s.execRows(ctx, fmt.Sprintf(s.syntax.update, "{items}", match, assignments), s.syntax.table, rows)
}

// remove deletes what a table has of the items.
func (s session) remove(ctx context.Context, table string, items []row) error {
	_, err := s.execRows(ctx, fmt.Sprintf(s.syntax.remove, table), s.syntax.table, items)
	return err
}
