package cli

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestListAndShow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	execute(t, s.URL(), "locks", "list").want(t, 0, "No lock is held")
	execute(t, s.URL(), "locks", "list", "--json").want(t, 0, "[]")
	execute(t, s.URL(), "locks", "show", "order:42").want(t, 0, "order:42 is free")

	h := s.lock(t, "order:42")
	token, pid := strconv.FormatInt(h.Token(), 10), strconv.Itoa(os.Getpid())
	waiter := start(t, command(t, s.URL(), "run", "order:42", "--", "echo", "a secret"))
	s.awaitWaiter(t, "order:42")
	execute(t, "", "--url", s.URL(), "locks", "list").want(t, 0, "order:42  held", token, pid, `"a test"`)
	execute(t, s.URL(), "locks", "show", "order:42").want(t, 0, "holder", token, "waiter 1", strconv.Itoa(waiter.Process.Pid))
	execute(t, s.URL(), "locks", "list", "--prefix", "other").want(t, 0, "No lock is held")

	var list []struct {
		Name, State string
		Holder      struct{ Token, PID int64 }
		Waiters     []struct{ Label string }
	}
	check(t, json.Unmarshal([]byte(execute(t, s.URL(), "locks", "list", "--json").stdout), &list))
	if l := list[0]; len(list) != 1 || l.Name != "order:42" || l.State != "held" || l.Holder.Token != h.Token() ||
		l.Holder.PID != int64(os.Getpid()) || l.Waiters[0].Label != "echo" {
		t.Fatalf("got %+v", list)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, name := range []string{"\x1b[2Jwiped\tand\nsplit", "\xff", "$(id)", "订单:7"} {
		s.lock(t, name)
	}
	list := execute(t, s.URL(), "locks", "list")
	list.want(t, 0, `"\x1b[2Jwiped\tand\nsplit"`, `"\xff"`, "\n订单:7 ")
	if strings.Count(list.stdout, "\n") != 5 {
		t.Fatalf("want a heading and four rows:\n%s", list.stdout)
	}
	execute(t, s.URL(), "locks", "list", "--json").want(t, 0, `"name_base64": "/w=="`)
	if offered := execute(t, s.URL(), "__complete", "locks", "show", "").stdout; offered != "订单:7\n:4\n" {
		t.Fatalf("completion offers %q", offered)
	}
}
