//go:build allservers

package main

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestSaleIsExactThroughCrashesOnSQLServers(t *testing.T) {
	t.Parallel()
	for _, kind := range []sqltest.Kind{sqltest.PostgreSQL, sqltest.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := sqltest.Start(t, kind)
			killDatabase := func(o *ordeal) {
				b := o.hold()
				server.Kill()
				r := o.shops[0].Load().send(expect.Within(t, 300*time.Millisecond), "POST", ordersPath+"held/pay", "", b.header()...)
				if r.outcome != "" {
					r.want(t, "try_again")
				}
				server.Restart()
				expect.Equal(t, "the payment, once the database is back", o.pay(b, "held", 1), "ok")
			}
			endure(t, sale{redistest.Start(t), server.Database}, (*ordeal).killShop, (*ordeal).killRedis, killDatabase)
		})
	}
}
