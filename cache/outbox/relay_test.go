package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestRelayDeliversInBatches(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		in.commit(users, expect.Numbered("", 2*batch+2)...)
		in.relay()
		in.awaitRows(0)
		calls, applied := users.totals()
		expect.Equal(t, "keys", applied, 2*batch+2)
		expect.Equal(t, "calls", calls, 3)
	})
}

func TestRelayWaitsOutRedis(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		users.fail("", redlatch.ErrUnavailable)
		in.commit(users, "a", "b", "c")
		in.relay()
		users.awaitCalls(t, 8)
		expect.Equal(t, "rows", in.rows(), 3)
		expect.Equal(t, "warnings", in.log.Count(failed), 1)
		expect.Equal(t, "recoveries", in.log.Count(recovered), 0)

		users.intercept(nil)
		in.awaitRows(0)
		_, applied := users.totals()
		expect.Equal(t, "keys", applied, 3)
		in.awaitLog(recovered)
	})
}

func TestRelayRestsWhileTheCacheFails(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		calls int
	}{
		"unavailable": {redlatch.ErrUnavailable, 2},
		"closed":      {redlatch.ErrClosed, 2},
		"refusing":    {errors.New("NOPERM"), 1 + batch},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d sqltest.Database) {
				in, users := single(t, d)
				in.commit(users, expect.Numbered("", batch+2)...)
				beforeWarning := 0
				users.intercept(func(context.Context, []string) error {
					beforeWarning += 1 - in.log.Count(failed)
					return c.err
				})
				stop := in.relay()
				in.awaitLog(failed)
				stop()
				expect.Equal(t, "calls before the first rest", beforeWarning, c.calls)
			})
		})
	}
}

func TestRelayWaitsOutAMissingTable(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		in.commit(users, "a")
		in.exec("ALTER TABLE redlatch_outbox RENAME TO elsewhere")
		in.relay()
		in.awaitLog(failed)
		in.exec("ALTER TABLE elsewhere RENAME TO redlatch_outbox")
		users.await(t, "key a")
		in.awaitLog(recovered)
	})
}

func TestStoppedRelayKeepsWhatItHasNotDelivered(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		reached, _ := users.hang()
		in.commit(users, "a", "b")
		stop := in.relay()
		expect.Event(t, reached)
		stop()
		expect.Equal(t, "rows", in.rows(), 2)
		expect.Equal(t, "warnings", in.log.Count(failed), 0)
	})
}

func TestOtherCachesHoldUpNothing(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		foreign, hung, users := newFake("foreign"), newFake("hung"), newFake("user")
		writer := newInstance(t, d, foreign, hung, users)
		reached, _ := hung.hang()
		writer.commit(foreign, expect.Numbered("", batch+1)...)
		writer.commit(hung, "a")
		newInstance(t, d, hung, users).relay()
		expect.Event(t, reached)

		writer.commit(users, "b")
		writer.awaitRows(batch + 2)
		_, applied := users.totals()
		expect.Equal(t, "keys", applied, 1)
	})
}

func TestManyCaches(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		var caches []outbox.Cache
		for _, name := range expect.Numbered("", batch+1) {
			caches = append(caches, newFake(name))
		}
		in := newInstance(t, d, caches...)
		in.commit(caches[0], "a")
		in.commit(caches[99], "a") // the last by name
		in.relay()
		in.awaitRows(0)
	})
}

func TestFailingRowsHoldUpNothing(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		rows int
	}{
		"one node is down":        {redlatch.ErrUnavailable, 2},
		"over a batch is refused": {errors.New("refused"), batch + 1},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, d sqltest.Database) {
				in, users := single(t, d)
				users.fail("bad", c.err)
				in.commit(users, "before")
				in.commit(users, strings.Fields(strings.Repeat("bad ", c.rows))...)
				in.commit(users, "behind")
				in.relay()
				in.awaitRows(c.rows)
				expect.Equal(t, "good keys", users.count("key before")+users.count("key behind"), 2)
				in.awaitLog(failed)

				users.intercept(nil)
				in.awaitRows(0)
				users.await(t, "key bad")
			})
		})
	}
}

func TestDamagedRowsAreKeptAndHoldUpNothing(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		blob := map[sqltest.Kind]string{sqltest.SQLite: "x'%x'", sqltest.MySQL: "x'%x'", sqltest.PostgreSQL: `'\x%x'`}[d.Kind]
		damaged := [][2]string{{"other", "1:a"}, {"keys", "9:a"}, {"keys", ""}, {"tags", "0:"}, {"clear", "1:a"}}
		for i, row := range damaged {
			in.exec(fmt.Sprintf("INSERT INTO redlatch_outbox VALUES ('0%d', "+blob+", '%s', "+blob+", 0)", i, "user", row[0], row[1]))
		}
		in.commit(users, "good")
		in.relay()
		in.awaitLog(`the row with id \"00\" is damaged`)

		tx := in.begin()
		expect.Nil(t, in.In(tx).Clear(expect.Patient(t), users))
		expect.Nil(t, tx.Commit())
		users.await(t, "clear")
		in.awaitRows(len(damaged))
		_, applied := users.totals()
		expect.Equal(t, "invalidations", applied, 2)
	})
}
