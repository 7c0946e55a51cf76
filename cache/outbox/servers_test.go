//go:build allservers

package outbox_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

// The open transaction's rows lie before and between those that the relay must read and delete meanwhile.
func TestOpenTransactionIsNeitherReadNorWaitedFor(t *testing.T) {
	eachServer(t, func(t *testing.T, server sqltest.Database) {
		for _, level := range []string{"read-uncommitted", "repeatable-read", "serializable"} {
			t.Run(level, func(t *testing.T) {
				t.Parallel()
				d := sqltest.New(t, server.Kind)
				writer, users := single(t, d)
				slow := writer.begin()
				writer.record(slow, users, "slow")
				writer.commit(users, expect.Numbered("a", 50)...)
				writer.record(slow, users, "slow")
				writer.commit(users, expect.Numbered("b", 50)...)

				in := newInstance(t, withIsolation(t, d, level), users)
				in.relay()
				writer.awaitRows(0)
				for _, count := range []int{1, 2, 5, batch} { // the plan of a DELETE depends on its size
					writer.commit(users, expect.Numbered("c", count)...)
					writer.awaitRows(0)
				}
				expect.Nil(t, in.do(expect.Patient(t), users, "d"))
				expect.Equal(t, "deliveries before the commit", users.count("key slow"), 0)

				expect.Nil(t, slow.Commit())
				users.await(t, "key slow")
				expect.Equal(t, "warnings", in.log.Count(failed), 0)
			})
		}
	})
}

// Under REPEATABLE READ, deleting a row that another relay has already deleted locks the gap where it was.
func TestWaitingDeleteLocksNoGap(t *testing.T) {
	t.Parallel()
	sqltest.Each(t, func(t *testing.T, d sqltest.Database) {
		in, users := single(t, d)
		const insert = "INSERT INTO redlatch_outbox VALUES ('%s', 'user', 'keys', '1:%[1]s', 0)"
		in.exec(fmt.Sprintf(insert, "b"))
		in.exec(fmt.Sprintf(insert, "d"))
		reached, release := users.hang()
		in.relay()
		expect.Event(t, reached)

		in.exec("DELETE FROM redlatch_outbox WHERE id = 'b'")
		in.exec("ALTER TABLE redlatch_outbox FORCE") // which purges the row now, as InnoDB would later
		otherRelay := in.begin()
		_, err := otherRelay.Exec("DELETE FROM redlatch_outbox WHERE id = 'd'")
		expect.Nil(t, err)
		release()
		in.awaitLockWait()

		in.exec(fmt.Sprintf(insert, "c"))
		expect.Nil(t, otherRelay.Commit())
		in.awaitRows(0)
		expect.Equal(t, "warnings", in.log.Count(failed), 0)
	}, sqltest.MySQL)
}

// eachServer is each for what takes a network or two open writers, which SQLite does not have.
func eachServer(t *testing.T, test func(t *testing.T, d sqltest.Database)) {
	t.Helper()
	t.Parallel()
	sqltest.Each(t, test, sqltest.PostgreSQL, sqltest.MySQL)
}

func TestDocumentedRightsAreEnough(t *testing.T) {
	eachServer(t, func(t *testing.T, d sqltest.Database) {
		admin, users := single(t, d)
		user := "app" + strings.ToLower(rand.Text())
		admin.exec("CREATE USER " + user + map[sqltest.Kind]string{sqltest.PostgreSQL: " PASSWORD '", sqltest.MySQL: " IDENTIFIED BY '"}[d.Kind] + sqltest.Password + "'")
		admin.exec("GRANT SELECT, INSERT, DELETE ON redlatch_outbox TO " + user)
		admin.exec("GRANT SELECT ON redlatch_outbox_version TO " + user)

		d.DSN = strings.Replace(d.DSN, "tester", user, 1)
		in := newInstance(t, d, users)
		in.commit(users, "a")
		in.relay()
		in.awaitRows(0)
	})
}

func TestWrongPasswordIsNotQuoted(t *testing.T) {
	eachServer(t, func(t *testing.T, d sqltest.Database) {
		d.DSN = strings.Replace(d.DSN, sqltest.Password, sqltest.Password+"x", 1)
		wantNoPassword(t, d)
	})
}

// Behind a connection pooler, drivers are often set to write the arguments into the statement.
func TestAnyBytesWithoutPreparedStatements(t *testing.T) {
	eachServer(t, func(t *testing.T, d sqltest.Database) {
		d.DSN += map[sqltest.Kind]string{sqltest.PostgreSQL: "&default_query_exec_mode=simple_protocol", sqltest.MySQL: "&interpolateParams=true"}[d.Kind]
		anyBytes(t, d)
	})
}

func TestRelayWaitsOutACutBetweenDeliveryAndDeletion(t *testing.T) {
	eachServer(t, func(t *testing.T, d sqltest.Database) {
		writer, users := single(t, d)
		proxy := redistest.NewProxy(t, d.Addr)
		d.DSN = strings.Replace(d.DSN, d.Addr, proxy.Addr, 1)
		in := newInstance(t, d, users)
		reached, release := users.hang()
		writer.commit(users, "a")
		in.relay()
		expect.Event(t, reached)
		proxy.Cut()
		release()
		in.awaitLog("cache=user")
		expect.Equal(t, "rows", writer.rows(), 1)

		proxy.Heal()
		writer.awaitRows(0)
		expect.Equal(t, "deliveries", users.count("key a"), 2)
		expect.Equal(t, "passwords in the log", in.log.Count(sqltest.Password), 0)
	})
}
