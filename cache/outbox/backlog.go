package outbox

import (
	"context"
	"database/sql"
	"time"
)

// Backlog is what waits to be delivered to one cache.
type Backlog struct {
	// Cache is the cache's name.
	Cache string
	// Rows is the number of rows: one for each recording call, or more if it had over 32 KiB of keys or tags.
	Rows int64
	// Age is the time since the oldest row was recorded, by the database's clock.
	Age time.Duration
}

// Backlog lists the caches that have committed rows waiting, by name. It includes caches that this process does not have.
func (o *Outbox) Backlog(ctx context.Context) ([]Backlog, error) {
	return query(ctx, o.table, func(rows *sql.Rows, b *Backlog) error {
		var milliseconds int64
		err := rows.Scan(&b.Cache, &b.Rows, &milliseconds)
		b.Age = time.Duration(max(milliseconds, 0)) * time.Millisecond
		return err
	}, "SELECT cache_name, COUNT(*), {now} - MIN(created_ms) FROM {table} GROUP BY cache_name ORDER BY cache_name")
}
