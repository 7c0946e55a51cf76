//go:build allservers

package zookeeper

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

func TestContract(t *testing.T) {
	t.Parallel()
	root := newRoot()
	locktest.Run(t, locktest.BackEnd{
		Open: func(t *testing.T) locktest.Process {
			client := connect(t, Config{Root: root, SessionTimeout: 2 * locktest.Lease}, lock.Config{}, shared.addr).client
			return locktest.Process{Locker: client.Locker, Close: client.Close}
		},
		ShortLease: shortLease,
		Lacks:      locktest.Semaphore | locktest.AtLeast | locktest.Takeover | locktest.Downgrade | locktest.Export,
	})
}

func TestATokenIsTakenAtTheGrant(t *testing.T) {
	s := newSite(t)
	other, _ := s.another(Config{}, lock.Config{})
	b := s.Take("b")
	// It joins the queue of c after the waiter for a has joined its own.
	all := locktest.Start(func() (*lock.Hold, error) { return other.LockAll(expect.Patient(t), "a", "b", "c") })
	s.awaitQueue("b", 2)
	a := s.Later(expect.Patient(t), "a")
	s.awaitQueue("a", 2)
	s.Unlock(b)
	first := all.Granted(t)
	s.Unlock(first)
	locktest.WantHigher(t, a.Granted(t).Token(), first.Token())
}

func TestLayout(t *testing.T) {
	s := newSite(t)
	other, _ := s.another(Config{}, lock.Config{Label: "billing"})
	h := other.Take("order:42")
	conn, folder := s.session().conn, s.root+"/order%3A42"
	names, stat, err := conn.Children(folder)
	expect.Nil(t, err)
	expect.Equal(t, "token", h.Token(), stat.Mzxid)
	expect.Equal(t, "node", names[0], "w_"+names[0][2:26]+"_0000000000")
	data, _, _ := conn.Get(folder + "/" + names[0])
	expect.Equal(t, string(data), strings.HasSuffix(string(data), " billing\norder:42"), true)
	data, _, _ = conn.Get(s.root)
	expect.Equal(t, "format", string(data), "redlatch-locks 1")
}

func TestNothingIsLeftOfANameThatWasUsed(t *testing.T) {
	s := newSite(t)
	other, _ := s.another(Config{}, lock.Config{})
	for _, name := range expect.Numbered("n", 8) {
		h := s.Take(name)
		other.WantBusy(name)
		next := locktest.Start(func() (*lock.Hold, error) { return other.RLock(expect.Patient(t), name) })
		s.awaitQueue(name, 2)
		s.Unlock(h)
		s.Unlock(next.Granted(t))
	}
	expect.Equal(t, "folders", len(s.children("")), 0)
	expect.Equal(t, "watches", s.watches(), 0)
	s.awaitIdle()
	other.awaitIdle()
}

func TestAFailedTryNeverJoinsTheQueue(t *testing.T) {
	s := newSite(t)
	other, _ := s.another(Config{}, lock.Config{})
	s.Take("x")
	other.WantBusy("x")
	_, stat, _ := s.session().conn.Exists(s.root + "/x")
	expect.Equal(t, "changes of the queue", stat.Cversion, 1)
}

func TestATryThatIsOvertakenLeavesNothing(t *testing.T) {
	s := newSite(t)
	other, proxy := s.another(Config{SessionTimeout: time.Minute}, lock.Config{})
	fault, tried := proxy.Once(redistest.HoldRequest, "/x/w_"), make(chan error, 1)
	go func() {
		_, err := other.TryLock(expect.Patient(t), "x")
		tried <- err
	}()
	expect.Event(t, fault.Struck)
	s.Take("x")
	fault.Release()
	expect.Is(t, expect.Event(t, tried), lock.ErrLocked)
	expect.Equal(t, "nodes", len(s.children("/x")), 1)
	expect.Equal(t, "watches", s.watches(), 0)
}

func TestALongQueueIsQuiet(t *testing.T) {
	const waiters = 100
	s := newSite(t)
	other, proxy := s.another(Config{}, lock.Config{Fair: true})
	h := s.Take("x")
	var all sync.WaitGroup
	defer all.Wait()
	for range waiters {
		all.Go(func() {
			if err := other.Do(expect.Patient(t), "x", func(context.Context) error { return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	redistest.Eventually(t, "each watches another node", func() bool { return s.watches() == waiters })
	before := other.requests()
	asked := proxy.Once(redistest.HoldRequest, s.root+"/x")
	asked.Release()
	select {
	case <-asked.Struck:
		t.Error("a waiter sent a request")
	case <-time.After(2 * time.Second): // in which the engine asks again for each
	}
	s.Unlock(h)
	all.Wait()
	if requests := other.requests() - before; requests > 6*waiters {
		t.Errorf("handing on cost %d requests", requests)
	}
}

func TestWaitersThatGiveUpShareOneWatch(t *testing.T) {
	s := newSite(t)
	other, proxy := s.another(Config{}, lock.Config{})
	h := s.Take("x")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = other.Lock(ctx, "x") }()
	redistest.Eventually(t, "it watches", func() bool { return s.watches() == 1 })
	cancel()
	s.awaitQueue("x", 1)

	again := proxy.Once(redistest.DropReply, s.children("/x")[0])
	next := other.Later(expect.Patient(t), "x")
	s.awaitQueue("x", 2)
	time.Sleep(200 * time.Millisecond) // for a second watch to be asked for
	s.Unlock(h)
	next.Granted(t)
	select {
	case <-again.Struck:
		t.Fatal("the driver, which keeps each watch, was asked for another")
	default:
	}
}

// numbered is a claim that asks once.
type numbered struct {
	id    int
	asked bool
}

func (*numbered) Name() string                          { return "x" }
func (*numbered) Answer(lockstore.Op, lockstore.Answer) {}
func (*numbered) Wake()                                 {}

func (n *numbered) Next() (lockstore.Op, bool) {
	due := !n.asked
	n.asked = true
	return lockstore.Op{Action: lockstore.Lock, ID: strconv.Itoa(n.id), Lease: 10 * time.Second}, due
}

func TestClaimsJoinInTheOrderInWhichTheyCame(t *testing.T) {
	s := newSite(t)
	for id := range 50 {
		s.client.store.Queue(&numbered{id: id}, batch.Bulk)
	}
	s.awaitQueue("x", 50)
	for _, name := range s.children("/x") {
		expect.Equal(t, "id", strings.Split(name, "_")[1], strconv.FormatInt(parseNode(name).sequence, 10))
	}
}

func TestAQueueThatNeverEmptiesStartsItsNumbersAgain(t *testing.T) {
	s := newSite(t)
	const last = 5
	var guard locktest.Guard
	var all sync.WaitGroup
	for range 4 {
		p, _ := s.another(Config{}, lock.Config{})
		p.client.store.lastSequence = last
		all.Go(func() {
			for range 6 {
				h, err := p.Lock(expect.Patient(t), "x")
				if err != nil {
					t.Error(err)
					return
				}
				if !slices.ContainsFunc(p.children("/x"), func(name string) bool { return parseNode(name).sequence <= last }) {
					t.Error("a number past the last was granted")
				}
				if err := errors.Join(guard.Enter(h, locktest.Share{}), h.Unlock(expect.Patient(t))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func TestASessionTakesNoMoreNodesThanItCanClose(t *testing.T) {
	s := newSite(t)
	longest := place{folder: DefaultRoot + "/" + folderOf("."), prefix: nodePrefix(strings.Repeat("0", 24), false)}
	expect.Equal(t, "a whole LockAll fits", lock.MaxNames*longest.pathBytes() <= maxPathBytes, true)

	s.session().pathBytes.Add(maxPathBytes - 120) // room for two
	_, err := s.LockAll(expect.Patient(t), "a", "b", "c")
	expect.Is(t, err, errFull)
	redistest.Eventually(t, "there is room again", func() bool { return s.session().pathBytes.Load() == maxPathBytes-120 })
	expect.Must(s.LockAll(expect.Patient(t), "b", "c"))
}

func TestManyReleasesFinishAFewAtATime(t *testing.T) {
	s := newSite(t)
	p, proxy := s.another(Config{SessionTimeout: time.Minute}, lock.Config{})
	h := expect.Must(p.LockAll(expect.Patient(t), expect.Numbered("n", 2*leavers)...))
	fault, unlocked := proxy.Once(redistest.HoldRequest, `/n\d+[^/\d]`), make(chan error, 1) // the first delete of a folder
	go func() { unlocked <- h.Unlock(expect.Patient(t)) }()
	expect.Event(t, fault.Struck)
	left := 0
	for _, name := range h.Names() {
		left += len(s.children("/" + name))
	}
	fault.Release()
	expect.Nil(t, expect.Event(t, unlocked))
	expect.Equal(t, "some had yet to start", left >= leavers, true)
}

func TestNodesDeletedByHand(t *testing.T) {
	s := newSite(t)
	other, _ := s.another(Config{}, lock.Config{Lease: 6 * time.Second})
	conn := s.session().conn
	h := other.Take("x")
	holder := s.children("/x")[0]
	next := s.Later(expect.Patient(t), "x")
	redistest.Eventually(t, "it waits", func() bool { return s.watches() == 1 })
	waiter := slices.DeleteFunc(s.children("/x"), func(name string) bool { return name == holder })[0]

	var all []any
	for _, path := range []string{"/x/" + waiter, "/x/" + holder, "/x", ""} {
		all = append(all, &zk.DeleteRequest{Path: s.root + path, Version: anyVersion})
	}
	expect.Must(conn.Multi(all...))
	locktest.WantHigher(t, next.Granted(t).Token(), h.Token())
	expect.Equal(t, "nodes", len(s.children("/x")), 1)
	wantLost(t, h)
}
