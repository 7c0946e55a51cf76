package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/sqlkit"
)

const (
	// longestContention is how long a call keeps trying again for a lock.
	longestContention = time.Minute
	// abandonedAfter is how long a server waits for a transaction's next statement, before it takes back the locks.
	abandonedAfter = 30 * time.Second
)

// read runs work, which changes nothing, and may be run again.
func (s *Store) read(ctx context.Context, work func(session) error) error {
	return outlastContention(ctx, func() error { return s.attempt(ctx, s.tables.Isolated, work) })
}

// write runs work in a transaction, and again if that was rolled back for want of a lock. On the servers, work must lock
// an item before it reads or changes anything else of that item.
func (s *Store) write(ctx context.Context, work func(session) error) error {
	transact := s.tables.Isolated
	if s.tables.Dialect == sqlkit.SQLite {
		select {
		case s.writer <- struct{}{}:
			defer func() { <-s.writer }()
		case <-ctx.Done():
			return fmt.Errorf("sqlstore: wait for another write: %w", ctx.Err())
		}
		transact = s.asSoleWriter
	}
	return outlastContention(ctx, func() error { return s.attempt(ctx, transact, work) })
}

// asSoleWriter takes SQLite's write lock before work reads, even where BEGIN is deferred. A transaction that has read
// does not wait for the lock, and fails if anybody has written since.
func (s *Store) asSoleWriter(ctx context.Context, db sqlkit.Database, work func(sqlkit.Session) error) error {
	return pkg.Transact(ctx, db, nil, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, s.tables.Render("UPDATE {versions} SET version = version WHERE 1 = 0")); err != nil {
			return s.tables.Failed("lock", err)
		}
		return work(tx)
	})
}

type transactor func(context.Context, sqlkit.Database, func(sqlkit.Session) error) error

// attempt runs work once. After a server's restart every pooled connection is dead, and the driver may learn so only by
// using it, so attempt moves on from each on which no transaction begins.
func (s *Store) attempt(ctx context.Context, transact transactor, work func(session) error) error {
	for suspects := s.db.Stats().OpenConnections; ; suspects-- {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return fmt.Errorf("sqlstore: reach the database: %w", err)
		}
		begun := false
		err = func() error {
			defer conn.Close()
			return transact(ctx, conn, func(tx sqlkit.Session) error {
				begun = true
				if err := s.tables.CheckVersion(ctx, tx, s.syntax.settings...); err != nil {
					return err
				}
				return work(session{tables: s.tables, syntax: s.syntax, sql: tx})
			})
		}()
		if begun || suspects == 0 || s.tables.Dialect == sqlkit.SQLite {
			return err
		}
	}
}

// outlastContention calls try until it fails for some other reason than a lock, or not at all.
func outlastContention(ctx context.Context, try func() error) error {
	pause := backoff.Pause{First: time.Millisecond, Longest: 16 * time.Millisecond}
	for start := time.Now(); ; pause.Wait(ctx) {
		switch err := try(); {
		case err == nil:
			return nil
		case ctx.Err() != nil && !errors.Is(err, ctx.Err()): // a driver may report only its broken connection
			return fmt.Errorf("%w (%w)", err, ctx.Err())
		case ctx.Err() != nil || !contended(err) || time.Since(start) > longestContention:
			return err
		}
	}
}

// contended reports whether the database gave up on a transaction because of another one. The store's own never
// deadlock, but a user's may lock the same rows in any order.
func contended(err error) bool {
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		const deadlock, lockTimeout = "40P01", "55P03"
		return postgres.SQLState() == deadlock || postgres.SQLState() == lockTimeout
	}
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok {
		const deadlock, lockTimeout = 1213, 1205
		return failure.Number == deadlock || failure.Number == lockTimeout
	}
	// SQLite's drivers share no type, but all pass on its words. Only the cause is read, since the rest may quote an id.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return strings.Contains(err.Error(), "database is locked") || strings.Contains(err.Error(), "table is locked")
}
