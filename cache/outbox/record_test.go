package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestOnlyCommittedRowsAreDelivered(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		users, pages := newFake("user"), newFake("page")
		in, ctx := newInstance(t, d, users, pages), expect.Patient(t)
		in.relay()

		tx := in.begin()
		in.record(tx, users, "rolled back")
		expect.Nil(t, tx.Rollback())

		tx = in.begin()
		stale := in.In(struct{ outbox.Execer }{tx}) // as sqlx wraps it
		expect.Nil(t, stale.Invalidate(ctx, users, "a", "b"))
		expect.Nil(t, stale.InvalidateTags(ctx, users, "t"))
		expect.Nil(t, stale.Clear(ctx, pages))
		expect.Nil(t, tx.Commit())

		in.awaitRows(0)
		for _, what := range []string{"key a", "key b", "tag t"} {
			expect.Equal(t, what, users.count(what), 1)
		}
		expect.Equal(t, "clears", pages.count("clear"), 1)
		_, applied := users.totals()
		expect.Equal(t, "invalidations", applied, 3)
	})
}

func TestAnyBytes(t *testing.T) { each(t, anyBytes) }

func anyBytes(t *testing.T, d sqltest.Database) {
	odd := []string{"a", "A", "a ", "a\x00", "\x00", "\xff", "\xfe", "é", "缓存", `'); --\`, "?", "$1", "{table}", "1:a", "1", "01"}
	names := append([]string{strings.Repeat("\xff", cache.MaxNameLength)}, odd...)
	keys := append([]string{strings.Repeat("\xff", cache.MaxKeyLength)}, odd...)
	var caches []outbox.Cache
	for _, name := range names {
		caches = append(caches, newFake(name))
	}
	in, ctx := newInstance(t, d, caches...), expect.Patient(t)
	tx := in.begin()
	for i, c := range caches {
		expect.Nil(t, in.In(tx).Invalidate(ctx, c, keys[i]))
		expect.Nil(t, in.In(tx).InvalidateTags(ctx, c, keys...))
	}
	expect.Nil(t, tx.Commit())
	expect.Equal(t, "caches in the backlog", len(expect.Must(in.Backlog(ctx))), len(names))

	in.relay()
	in.awaitRows(0)
	for i, c := range caches {
		expect.Equal(t, "its own key", c.(*fake).count("key "+keys[i]), 1)
		for _, tag := range keys {
			expect.Equal(t, "a tag", c.(*fake).count("tag "+tag), 1)
		}
		_, applied := c.(*fake).totals()
		expect.Equal(t, "invalidations", applied, 1+len(keys))
	}
}

func TestMoreKeysThanOneCallTakes(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		keys := expect.Numbered("", cache.MaxKeys+1)
		tx := in.begin()
		expect.Nil(t, in.In(tx).Invalidate(expect.Patient(t), users, keys...))
		expect.Nil(t, tx.Commit())
		in.relay()
		in.awaitRows(0)
		calls, applied := users.totals()
		expect.Equal(t, "keys", applied, len(keys))
		expect.Equal(t, "calls", calls, 2)
	})
}

func TestRefusedCallWritesNothing(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		ctx, tx := expect.Patient(t), in.begin()
		stale := in.In(tx)
		expect.Text(t, stale.Invalidate(ctx, users, append(expect.Numbered("", 20000), "")...), "keys[20000] has 0 bytes")
		expect.Text(t, stale.InvalidateTags(ctx, users, "a", strings.Repeat("a", cache.MaxKeyLength+1)), "tags[1] has 4097 bytes")
		expect.Text(t, stale.Clear(ctx, newFake("page")), `"page" was not given to Open`)
		expect.Text(t, stale.Clear(ctx, nil), "the cache is nil")
		expect.Nil(t, stale.Invalidate(ctx, users))
		expect.Nil(t, tx.Commit())

		expect.Is(t, stale.Clear(ctx, users), sql.ErrTxDone)
		for _, notATransaction := range []outbox.Execer{in.db, nil, (*sql.Tx)(nil)} {
			expect.Text(t, in.In(notATransaction).Clear(ctx, users), "In needs the transaction")
		}
		expect.Equal(t, "rows", in.rows(), 0)
	})
}

func TestBacklog(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		users, pages := newFake("user"), newFake("page")
		in := newInstance(t, d, users, pages)
		expect.Equal(t, "caches at first", len(expect.Must(in.Backlog(expect.Patient(t)))), 0)
		in.commit(users, "a")
		in.exec("UPDATE redlatch_outbox SET created_ms = created_ms - 3600000")
		in.commit(users, "b")
		in.commit(pages, "c")

		backlog := expect.Must(newInstance(t, d, users).Backlog(expect.Patient(t)))
		expect.Equal(t, "caches", len(backlog), 2)
		for i, want := range []outbox.Backlog{{Cache: "page", Rows: 1}, {Cache: "user", Rows: 2, Age: time.Hour}} {
			backlog[i].Age = backlog[i].Age.Round(time.Hour)
			expect.Equal(t, "backlog", backlog[i], want)
		}
		created := time.UnixMilli(int64(in.number("SELECT MAX(created_ms) FROM redlatch_outbox")))
		expect.Equal(t, "hours since created_ms", time.Since(created).Round(time.Hour), 0)
	})
}

func TestDoDeliversAfterItsCommitAndBeforeItReturns(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		users, pages := newFake("user"), newFake("page")
		in, ctx := newInstance(t, d, users, pages), expect.Patient(t)
		in.db.SetMaxOpenConns(1)
		in.exec("CREATE TABLE users (id INTEGER)")
		in.commit(users, "somebody else's")
		users.intercept(func(context.Context, []string) error {
			expect.Equal(t, "committed writes", in.number("SELECT COUNT(*) FROM users"), 1)
			return nil
		})

		expect.Nil(t, in.Do(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}, func(tx *sql.Tx, stale *outbox.Recorder) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO users VALUES (1)")
			return errors.Join(err, stale.Invalidate(ctx, users, "a"), stale.InvalidateTags(ctx, users, "t"), stale.Clear(ctx, pages))
		}))
		expect.Equal(t, "invalidations", users.count("key a")+users.count("tag t")+pages.count("clear"), 3)
		expect.Equal(t, "rows", in.rows(), 1)
		expect.Nil(t, in.do(ctx, users))
	})
}

func TestDoRollsBack(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		in.db.SetMaxOpenConns(1)
		in.exec("CREATE TABLE users (id INTEGER)")
		ctx, cancel := context.WithCancel(expect.Patient(t))
		defer cancel()
		attempt := func(then func(stale *outbox.Recorder) error) error {
			return in.Do(ctx, nil, func(tx *sql.Tx, stale *outbox.Recorder) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO users VALUES (1)")
				expect.Nil(t, errors.Join(err, stale.Invalidate(ctx, users, "a")))
				return then(stale)
			})
		}

		refusal := errors.New("no")
		expect.Equal(t, "work's error", attempt(func(*outbox.Recorder) error { return refusal }), refusal)
		expect.Text(t, attempt(func(stale *outbox.Recorder) error {
			_ = stale.Invalidate(ctx, users, "")
			return stale.Invalidate(ctx, users, "b")
		}), "has 0 bytes")
		func() {
			defer func() { expect.Equal(t, "the panic", recover(), any(refusal)) }()
			_ = attempt(func(*outbox.Recorder) error { panic(refusal) })
		}()
		err := attempt(func(*outbox.Recorder) error {
			cancel()
			return nil
		})
		expect.Is(t, err, context.Canceled)
		expect.Equal(t, "said to be committed", errors.Is(err, outbox.ErrUndelivered), false)

		calls, _ := users.totals()
		expect.Equal(t, "calls, rows and writes", calls+in.rows()+in.number("SELECT COUNT(*) FROM users"), 0)
	})
}

func TestDoLeavesToTheRelayWhatItCannotDeliver(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		users, pages := newFake("user"), newFake("page")
		in, ctx := newInstance(t, d, users, pages), expect.Patient(t)
		users.fail("", redlatch.ErrUnavailable)
		err := in.Do(ctx, nil, func(_ *sql.Tx, stale *outbox.Recorder) error {
			return errors.Join(stale.Invalidate(ctx, users, "a"), stale.Invalidate(ctx, pages, "b"))
		})
		expect.Is(t, err, outbox.ErrUndelivered)
		expect.Is(t, err, redlatch.ErrUnavailable)
		expect.Equal(t, "the other cache's key", pages.count("key b"), 1)

		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		users.intercept(func(ctx context.Context, _ []string) error {
			cancel()
			return ctx.Err()
		})
		err = in.do(brief, users, "c")
		expect.Is(t, err, outbox.ErrUndelivered)
		expect.Is(t, err, context.Canceled)
		expect.Equal(t, "rows", in.rows(), 2)

		users.intercept(nil)
		in.relay()
		users.await(t, "key a")
		users.await(t, "key c")
	})
}

func TestDoSucceedsThoughItCannotDelete(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		users.intercept(func(context.Context, []string) error { return in.db.Close() })
		expect.Nil(t, in.do(expect.Patient(t), users, "a"))
		expect.Equal(t, "rows", newInstance(t, d, users).rows(), 1)
	})
}

func TestAWrappedPoolOrAConnectionIsNoTransaction(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		conn := expect.Must(in.db.Conn(t.Context()))
		defer conn.Close()
		for _, notATransaction := range []outbox.Execer{struct{ *sql.DB }{in.db}, conn} {
			expect.Text(t, in.In(notATransaction).Clear(expect.Patient(t), users), "In needs the transaction")
		}
	})
}

func TestAnotherCacheOfTheSameNameIsRefused(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		type uncomparable struct {
			*fake
			_ []int
		}
		ctx, orders := expect.Patient(t), uncomparable{fake: newFake("order")}
		in := newInstance(t, d, newFake("user"), orders)
		expect.Text(t, in.do(ctx, newFake("user"), "42"), `another cache named "user"`)
		expect.Text(t, in.do(ctx, newFake("order"), "42"), `another cache named "order"`)
		expect.Nil(t, in.do(ctx, orders, "42"))
		expect.Equal(t, "deliveries", orders.count("key 42"), 1)
	})
}
