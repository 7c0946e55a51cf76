package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/internal/sqltest"
)

func TestRunsWithNoServersAndLeavesNothing(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	in, ann := spawn(t, os.Interrupt), newBuyer()
	ann.buy(in, "a", 1).want(t, "ok")
	ann.pay(in, "a").want(t, "ok")
	in.watch(t)(func(s snapshot) bool { return showing(199, 0, 1)(s) && len(s.Feed) == 2 && s.Controls })
	expect.Nil(t, in.stop()) // with the stream open
	expect.Equal(t, "files left", len(expect.Must(os.ReadDir(temporary))), 0)
}

func TestStopFinishesTheRequestsUnderWay(t *testing.T) {
	t.Parallel()
	in, body := start(t, newSale(t).flags()...), `{"quantity": 1}`
	conn := expect.Must(net.Dial("tcp", strings.TrimPrefix(in.url, "http://")))
	defer conn.Close()
	answers := bufio.NewReader(conn)
	fmt.Fprintf(conn, "PUT %sa HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
		ordersPath, newBuyer(), len(body))
	expect.Equal(t, "the first answer", expect.Must(http.ReadResponse(answers, nil)).StatusCode, http.StatusContinue)

	stopped := make(chan error)
	go func() { stopped <- in.stop() }()
	redistest.Eventually(t, "the shop takes no new requests", func() bool { return in.do("GET", "/", "").outcome == "" })
	fmt.Fprint(conn, body)
	expect.Equal(t, "the answer", expect.Must(http.ReadResponse(answers, nil)).StatusCode, http.StatusOK)
	expect.Nil(t, expect.Event(t, stopped))
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	s := newSale(t)
	start(t, s.flags()...)
	for text, flags := range map[string][]string{
		"-quantity must":     {"-quantity", "0"},
		"-hold must":         {"-hold", "1ns"},
		"-per-buyer must":    {"-per-buyer", "-1"},
		"no scheme or port":  {"-host", "shop.example:8080"},
		"give the -database": s.flags("-database", sqltest.New(t, sqltest.SQLite).URL),
		"-rate must":         {"-rate", "0"},
		"-prefix must":       {"-prefix", "My shop"},
		"-proxy":             {"-proxy", "everybody"},
		"-listen":            {"-listen", "8080"},
		"only flags":         {"serve"},
		"needs -database":    {"-redis", s.redis.URL()},
		"or a new -prefix":   s.flags("-quantity", "7"),
	} {
		expect.Text(t, run(expect.Patient(t), append([]string{"-listen", "127.0.0.1:0"}, flags...), io.Discard), text)
	}
	start(t, s.flags("-quantity", "7", "-prefix", "another")...).watch(t)(showing(7, 0, 0))
}

func TestPasswordsComeFromTheEnvironmentAndAreNeverShown(t *testing.T) {
	const password = "throwaway-51d0"
	s := newSale(t)
	s.redis.Do("ACL", "SETUSER", "shop", "on", ">"+password, "~shop:*", "&shop:*", "+@all")
	t.Setenv("SHOP_REDIS", "redis://shop:"+password+"@"+s.redis.Addr)
	t.Setenv("SHOP_DATABASE", s.database.URL)
	ann := newBuyer()
	ann.buy(start(t), "a", 1).want(t, "ok")
	ann.pay(start(t, s.flags()...), "a").want(t, "ok")

	var shown strings.Builder
	expect.Is(t, run(expect.Patient(t), []string{"-h"}, &shown), flag.ErrHelp)
	t.Setenv("SHOP_REDIS", "redis://nobody:"+password+"@"+s.redis.Addr)
	err := run(expect.Patient(t), []string{"-listen", "127.0.0.1:0"}, &shown)
	expect.Text(t, err, "refused the user name or password")
	for _, misplaced := range []string{"-listen", "-rate", "-proxy", "-host"} {
		fmt.Fprintln(&shown, run(expect.Patient(t), []string{misplaced, os.Getenv("SHOP_REDIS")}, &shown))
	}
	expect.Equal(t, "the password is shown", strings.Contains(shown.String()+err.Error(), password), false)
}
