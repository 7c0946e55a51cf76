package keyspace

import (
	"strconv"
	"testing"
)

// Clients that disagree on where a fence lives would not see each other's tokens.
func TestFencesAndLatchesStayWhereTheyAre(t *testing.T) {
	const shop = Space("shop")
	for got, want := range map[string]string{
		shop.Fence("1"):        "shop:{1}:fence:1",
		shop.Fence("a{42}b"):   "shop:{42}:fence:a{42}b",
		shop.Fence("foo"):      "shop:{43681}:fence:foo",
		shop.Latch("order:42"): "shop:{eoi}:latch:order:42",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEverySlotHasATag(t *testing.T) {
	if got := slotOf("123456789"); got != 0x31C3 { // the check value in the Cluster specification
		t.Fatalf("got %#x", got)
	}
	for slot, tag := range slotTags() {
		if int(slotOf(strconv.Itoa(int(tag)))) != slot {
			t.Fatalf("tag %d is not in slot %d", tag, slot)
		}
	}
}
