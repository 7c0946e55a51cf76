package keyspace

import "testing"

// Clients that disagree on where a name lives would both get its lock.
func TestNamesStayWhereTheyAre(t *testing.T) {
	tables := Space("shop").Locks()
	for name, want := range map[string]string{
		"a":        "shop:{arx}:locks",
		"order:42": "shop:{eoi}:locks",
		"订单:7":     "shop:{gxm}:locks",
		"a-name-that-is-longer-than-sixteen-bytes": "shop:{eoi}:locks",
	} {
		if got := tables[ShardOf(name)]; got != want {
			t.Errorf("%q is in %s, want %s", name, got, want)
		}
	}
}
