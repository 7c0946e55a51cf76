package sqlkit

import (
	"context"
	"database/sql"
	"fmt"
)

// Session is a *sql.DB, a *sql.Conn or a *sql.Tx.
type Session interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Database is a *sql.DB or a *sql.Conn.
type Database interface {
	Session
	BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
}

// Transact commits if work returns nil, and otherwise rolls back, also after a panic.
func (p Package) Transact(ctx context.Context, db Database, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("%s: begin: %w", p, err)
	}
	defer tx.Rollback() //nolint:errcheck // after a commit it does nothing, and otherwise there is a better error
	if err := work(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		if ctx.Err() != nil { // database/sql may say only that the transaction is done
			return fmt.Errorf("%s: commit: %w (%w)", p, err, ctx.Err())
		}
		return fmt.Errorf("%s: commit: %w", p, err)
	}
	return nil
}

// Isolated runs work at READ COMMITTED, whatever the server's default. Below it, uncommitted rows would show. Above it,
// a statement could miss what was committed while the one before waited for a lock, MySQL's gap locks would block
// others' inserts, and PostgreSQL's predicate locks could abort them. SQLite gets no transaction at all, because BEGIN
// may be set to take the only write lock.
func (t *Tables) Isolated(ctx context.Context, db Database, work func(Session) error) error {
	if t.Dialect == SQLite {
		return work(db)
	}
	return t.Package.Transact(ctx, db, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) error { return work(tx) })
}

// Query renders and runs a statement, and calls scan on each row.
func (t *Tables) Query(ctx context.Context, s Session, scan func(*sql.Rows) error, statement string, args ...any) error {
	rows, err := s.QueryContext(ctx, t.Render(statement), args...)
	if err != nil {
		return t.Failed("read", err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return t.Failed("read", err)
		}
	}
	return t.Failed("read", rows.Err())
}

// Failed says what could not be done to the tables. It returns nil if err is.
func (t *Tables) Failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s %s: %w", t.Package, verb, t.Name, err)
}
