package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestRowWithALowerIDIsNeitherSkippedNorDeleted(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		reached, release := users.hang()
		in.commit(users, "first")
		in.relay()
		expect.Event(t, reached)

		tx := in.begin() // of a writer whose clock is behind
		in.record(tx, users, "late")
		_, err := tx.Exec("UPDATE redlatch_outbox SET id = '0' WHERE LENGTH(names) = LENGTH('4:late')")
		expect.Nil(t, errors.Join(err, tx.Commit()))
		release()
		users.await(t, "key late")
	})
}

// With one connection, a relay that kept it, or a lock, would stop everything that this test does.
func TestRelayHoldsNothingWhileItWaitsForRedis(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		in.db.SetMaxOpenConns(1)
		reached, release := users.hang()
		in.commit(users, "a")
		in.relay()
		expect.Event(t, reached)

		in.exec("UPDATE redlatch_outbox SET created_ms = 0")
		in.commit(users, "b")
		release()
		in.awaitRows(0)
		expect.Equal(t, "deliveries", users.count("key a")+users.count("key b"), 2)
	})
}

// SQLite would give the second row the first one's rowid.
func TestSlowRelayDeletesNoLaterRow(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		slow, slowUsers := single(t, d)
		quick, users := single(t, d)
		reached, release := slowUsers.hang()
		quick.commit(users, "a")
		slow.relay()
		expect.Event(t, reached)

		stop := quick.relay()
		quick.awaitRows(0)
		stop()
		quick.commit(users, "b")
		release()
		quick.awaitRows(0)
		expect.Equal(t, "deliveries of the later row", slowUsers.count("key b"), 1)
	})
}

func TestIdleRelayTakesNoWriteLock(t *testing.T) {
	t.Parallel()
	d := sqltest.New(t, sqltest.SQLite)
	writer, users := single(t, d)
	users.fail("", errors.New("refused"))
	writer.commit(users, "a")
	writer.begin() // which takes the only write lock

	d.DSN = strings.Replace(d.DSN, "busy_timeout(30000)", "busy_timeout(0)", 1)
	in := newInstance(t, d, users)
	in.relay()
	users.awaitCalls(t, 3)
	expect.Equal(t, "busy errors", in.log.Count("locked"), 0)
}

func TestWritersAndRelaysTogether(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		const writers, rounds = 6, 30
		users := newFake("user")
		instances := []*instance{newInstance(t, d, users), newInstance(t, d, users), newInstance(t, d, users)}
		instances[0].db.SetMaxOpenConns(1)
		for _, in := range instances {
			in.relay()
		}
		done := make(chan error, writers)
		for w := range writers {
			go func() {
				var errs []error
				for round, key := range expect.Numbered(fmt.Sprint(w, "-"), rounds) {
					errs = append(errs, instances[w%len(instances)].write(t.Context(), users, key, round%3))
				}
				done <- errors.Join(errs...)
			}()
		}
		for range writers {
			expect.Nil(t, expect.Event(t, done))
		}

		instances[0].awaitRows(0)
		_, applied := users.totals()
		expect.Equal(t, "keys and tags of committed transactions", applied, 2*writers*rounds*2/3)
	})
}

// write records a key and a tag, and by way 0, 1 or 2 leaves them to Do, commits, or rolls back.
func (in *instance) write(ctx context.Context, c outbox.Cache, key string, way int) error {
	work := func(_ *sql.Tx, stale *outbox.Recorder) error {
		return errors.Join(stale.Invalidate(ctx, c, key), stale.InvalidateTags(ctx, c, key))
	}
	if way == 0 {
		return in.Do(ctx, nil, work)
	}
	tx, err := in.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx, in.In(tx)); err != nil || way == 2 {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// awaitLockWait waits until a statement on this MySQL database waits for a row lock.
func (in *instance) awaitLockWait() {
	in.t.Helper()
	redistest.Eventually(in.t, "the relay waits for the lock", func() bool {
		time.Sleep(150 * time.Millisecond) // InnoDB refreshes this table only if it has not been read for 100 ms
		return in.number(`SELECT COUNT(*) FROM information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id
			WHERE trx_state = 'LOCK WAIT' AND db = DATABASE()`) > 0
	})
}
