package zookeeper

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestBadSettingsAreRefused(t *testing.T) {
	nobody := "127.0.0.1:" + redistest.ReservePort(t)
	for want, configs := range map[string][]Config{
		"Config.Root": {
			{Root: "/"}, {Root: "a"}, {Root: "/a/"}, {Root: "/a//b"}, {Root: "/a/.."}, {Root: "/a\n"}, {Root: "/zookeeper"},
			{Root: "/" + strings.Repeat("a", maxRootLength)},
		},
		"Config.SessionTimeout": {{SessionTimeout: -1}, {SessionTimeout: time.Second - 1}, {SessionTimeout: 25 * time.Hour}},
		"Config.User":           {{User: "a"}, {Password: "secret"}, {User: "a:b", Password: "secret"}},
	} {
		for _, config := range configs {
			_, err := Open(t.Context(), []string{nobody}, config)
			expect.Text(t, err, want)
		}
	}
	_, err := Open(t.Context(), nil, Config{})
	expect.Text(t, err, "no servers")
	for _, server := range []string{"", nobody + "," + nobody, nobody + "/chroot", "127.0.0.1:0", "zk://me:secret@" + nobody, "secret@" + nobody} {
		_, err := Config{}.settings([]string{nobody, server})
		expect.Text(t, err, "servers[1]")
		expect.Equal(t, "the error has the password", strings.Contains(err.Error(), "secret"), false)
	}
	expect.Equal(t, "address", expect.Must(Config{}.settings([]string{"localhost"})).servers[0], "localhost:2181")
}

func TestOpenSaysWhyNoServerAnswers(t *testing.T) {
	t.Parallel()
	_, err := Open(expect.Patient(t), []string{"127.0.0.1:" + redistest.ReservePort(t)}, Config{})
	expect.Is(t, err, redlatch.ErrUnavailable)
	expect.Text(t, err, "refused")

	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	})
	_, err = Open(expect.Patient(t), []string{listener.Addr().String()}, Config{})
	expect.Text(t, err, "not ZooKeeper's")
	expect.Equal(t, "passes for the caller's deadline", errors.Is(err, context.DeadlineExceeded), false)
}

func TestEachNameHasAFolderOfItsOwn(t *testing.T) {
	long := strings.Repeat("n", longestFolder)
	names := map[string]string{}
	for _, name := range append([]string{"..", "a+b", "a%20b", "%2E", long, long + "n", long + "\x00", folderOf(".")}, locktest.AwkwardNames...) {
		folder := folderOf(name)
		if other, taken := names[folder]; taken && other != name || len(folder) > longestFolder || strings.Contains(folder, "/") {
			t.Fatalf("%q and %q lie in %q", name, other, folder)
		}
		names[folder] = name
	}
	expect.Equal(t, "an escaped name", folderOf("order:42/é ."), "order%3A42%2F%C3%A9+.")
	expect.Equal(t, "a hashed name", folderOf("."), "=zbTuKuppzGqDMxu-ltwsqpopnSEynvsDNvwCqC4YOag")
}

func TestTheNearestConflictBlocks(t *testing.T) {
	var queue []node
	for _, name := range []string{"r_e_0000000005", "w_b_0000000002", "w_z_-2147483648", "r_a_0000000001", "w_f_0000000006", "r_c_0000000003"} {
		queue = append(queue, parseNode(name))
	}
	for name, want := range map[string]string{
		"r_a_0000000001": "", "w_b_0000000002": "r_a_0000000001", "r_e_0000000005": "w_b_0000000002", "w_f_0000000006": "r_e_0000000005",
	} {
		got, _ := parseNode(name).blocker(queue)
		expect.Equal(t, name, got.name, want)
	}
	expect.Equal(t, "overflowed", parseNode("w_z_-000000001").sequence > lastSequence, true)
	got, _ := parseNode("r_a_0000000000").blocker([]node{parseNode("x_a_0000000009")})
	expect.Equal(t, "a stranger", got.name, "x_a_0000000009")
}

func TestOnlyHeartbeatsThatReachedTheLeaderCount(t *testing.T) {
	at := func(seconds int) lease.Instant { return lease.Instant(time.Duration(100+seconds) * time.Second) }
	var p presence
	wantEnd := func(now, end int) {
		t.Helper()
		left := at(end).Sub(at(now))
		expect.Equal(t, "covered to the end", p.covers(at(now), left), true)
		expect.Equal(t, "covered past it", p.covers(at(now), left+1), false)
	}
	p.greeted(beat{at(0), at(1)}, 20*time.Second)
	wantEnd(1, 20)
	p.answered(beat{at(7), at(9)})
	wantEnd(13, 20)
	wantEnd(14, 27)
	p.greeted(beat{at(15), at(16)}, 40*time.Second) // a new leader would go back to the first
	wantEnd(16, 35)
	p.greeted(beat{at(17), at(18)}, 4*time.Second)
	wantEnd(18, 21)
}

func TestARequestAnswersAllWhoAskedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rs rounds[int32]
		var requests atomic.Int32
		reply, got := make(chan struct{}), make(chan int32, 11)
		ask := func() {
			got <- expect.Must(rs.share("key", func() (int32, error) {
				number := requests.Add(1)
				<-reply
				return number, nil
			}))
		}
		for range 11 {
			go ask()
			synctest.Wait()
		}
		reply <- struct{}{}
		expect.Equal(t, "the first's answer", <-got, 1)
		close(reply)
		for range 10 {
			expect.Equal(t, "a later one's", <-got, 2)
		}
		expect.Equal(t, "rounds left", len(rs.latest), 0)
	})
}

func TestNextConnectionPresentsTheLastZxidThatTheDriverNeverSaw(t *testing.T) {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	l := newLink(nil, &presence{timeout: time.Minute})
	defer l.cut()
	// packet has its length, and then the words.
	packet := func(words ...int32) []byte {
		return expect.Must(binary.Append(nil, binary.BigEndian, append([]int32{int32(4 * len(words))}, words...)))
	}
	pass := func(from, to net.Conn, sent, want []byte) {
		t.Helper()
		expect.Must(from.Write(sent))
		got := make([]byte, len(want))
		expect.Must(io.ReadFull(to, got))
		expect.Equal(t, "bytes", hex.EncodeToString(got), hex.EncodeToString(want))
	}
	greeting, ping := packet(0, 60_000, 0, 1), packet(-2, 0, 99, 0)
	for _, last := range []int32{0, 7} {
		driver := expect.Must(l.dial("tcp", listener.Addr().String(), 0))
		server := expect.Must(listener.Accept())
		pass(driver, server, packet(0, 0, 0, 60_000), packet(0, 0, last, 60_000))
		pass(server, driver, slices.Concat(greeting, packet(1, 0, 7, 0, 5), ping), slices.Concat(greeting, packet(1, 0, 0, 0, 5), ping))
		pass(driver, server, packet(2, 101, 0, 0, 5), packet(2, 101, 0, last, 5))
		pass(driver, server, packet(3, 4, 1, 2, 5), packet(3, 4, 1, 2, 5))
		expect.Nil(t, errors.Join(driver.Close(), server.Close()))
	}
}
