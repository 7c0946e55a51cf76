package redisson_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/lockstore"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock/redisson"
)

func TestAGrantIsAHashWithATTLAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	locks := expect.Must(redisson.New(dial(t, server.Addr).client, redisson.Config{Label: "billing", Lease: long}))
	h := take(t, locks, "order:42")

	fields := server.Admin.HGetAll(t.Context(), "order:42").Val()
	note := fields["redlatch"]
	if !strings.HasPrefix(note, fmt.Sprint(h.Token(), " ")) || !strings.HasSuffix(note, fmt.Sprint(" ", os.Getpid(), " billing")) {
		t.Fatalf("the note is %q", note)
	}
	delete(fields, "redlatch")
	expect.Equal(t, "other fields", len(fields), 1)
	for _, count := range fields {
		expect.Equal(t, "the count", count, "1")
	}
	expect.Equal(t, "the TTL is the lease", server.Admin.PTTL(t.Context(), "order:42").Val() > long/2, true)

	server.Do("SCRIPT", "FLUSH")
	expect.Nil(t, h.Unlock(expect.Patient(t)))
	expect.Equal(t, "keys", server.Do("DBSIZE"), "0")
}

func TestAStringKeyCountsAsHeldAndIsNeverTouched(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := newClaim(t, redisson.StartStore(dial(t, server.Addr).client, false), "a")
	c.want(lockstore.Try, lockstore.Granted)
	newClaim(t, c.store, "a").awaitPush() // a live subscription is no reason to stop polling
	server.Do("SET", "a", "redsync")

	c.want(lockstore.Renew, lockstore.Gone)
	c.want(lockstore.Release, lockstore.Gone)
	expect.Equal(t, "when to ask again", c.want(lockstore.Lock, lockstore.Busy).Left, redisson.PollInterval)
	expect.Equal(t, "the key", server.Do("GET", "a")+" "+server.Do("PTTL", "a"), "redsync -1")
	server.Do("DEL", "a")
	c.want(lockstore.Lock, lockstore.Granted)
}

func TestAnOldClaimLeavesTheNextHolderAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := redisson.StartStore(dial(t, server.Addr).client, false)
	old, next := newClaim(t, store, "a"), newClaim(t, store, "a")
	old.want(lockstore.Try, lockstore.Granted)
	server.Do("DEL", "a")
	next.want(lockstore.Try, lockstore.Granted)
	old.want(lockstore.Renew, lockstore.Gone)
	old.want(lockstore.Release, lockstore.Gone)
	old.want(lockstore.Try, lockstore.Busy)
	next.want(lockstore.Renew, lockstore.Done)
}

func TestARepeatedOperationExtendsAGrantAndNeverShortensIt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, fenced := range []bool{false, true} {
		c := newClaim(t, redisson.StartStore(dial(t, server.Addr).client, fenced), strconv.FormatBool(fenced))
		first := c.want(lockstore.Try, lockstore.Granted).Token
		for i, action := range []lockstore.Action{lockstore.Lock, lockstore.Renew} {
			longer := time.Duration(i+2) * long
			expect.Nil(t, c.do(lockstore.Op{Action: action, Lease: longer}).Err)
			expect.Nil(t, c.do(lockstore.Op{Action: action, Lease: time.Second}).Err)
			expect.Equal(t, "the TTL is the longest lease", server.Admin.PTTL(t.Context(), c.name).Val() > longer-long/2, true)
		}
		expect.Equal(t, "the token is the same", c.want(lockstore.Try, lockstore.Granted).Token == first, fenced)
		c.want(lockstore.Release, lockstore.Done)
		expect.Equal(t, "one release is enough", server.Do("EXISTS", c.name), "0")
	}
}

// On Cluster, the floor of a LockAll can come from a node whose clock is ahead.
func TestTokensRiseAboveAFloorThatIsAheadOfTheClock(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := dial(t, server.Addr)
	store := redisson.StartStore(p.client, false)
	floor := p.serverTime() + (3 * long).Microseconds()
	wantKeptForTheClock := func() {
		t.Helper()
		expires := expect.Must(strconv.ParseInt(server.Do("PEXPIRETIME", "a"), 10, 64))
		expect.Equal(t, "the key outlasts the floor", (expires+1)*1000 > floor, true)
	}

	first := newClaim(t, store, "a")
	first.want(lockstore.Try, lockstore.Granted)
	expect.Equal(t, "the verdict", first.do(lockstore.Op{Action: lockstore.Renew, Floor: floor}).Verdict, lockstore.Done)
	wantKeptForTheClock()
	first.want(lockstore.Release, lockstore.Done)
	wantKeptForTheClock()

	second := newClaim(t, store, "a")
	block := second.do(lockstore.Op{Action: lockstore.Try, Tokens: 10})
	expect.Equal(t, "the block", [2]int64{block.Token, block.Tokens}, [2]int64{floor + 1, 10})
	newClaim(t, store, "a").want(lockstore.Try, lockstore.Busy)
	second.want(lockstore.Release, lockstore.Done)
	expect.Equal(t, "the next token", newClaim(t, store, "a").want(lockstore.Try, lockstore.Granted).Token, floor+11)
}

func TestFencedTokensAreThoseOfTheCounter(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	locks := dial(t, server.Addr).locker(true)
	expect.Equal(t, "the first token", cycle(t, locks, "a"), 1)
	server.Do("SET", "redisson_lock_token:{b}:1", "9007199254740980")
	expect.Equal(t, "a high token", cycle(t, locks, "{b}:1"), 9007199254740981)

	both := expect.Must(locks.LockAll(expect.Patient(t), "a", "{b}:1"))
	expect.Equal(t, "the counter that was behind", server.Do("GET", "redisson_lock_token:{a}"), fmt.Sprint(both.Token()))
}

func TestOneBadKeyFailsAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("RPUSH", "list", "x")
	server.Do("RPUSH", "redisson_lock_token:{listed}", "x")
	server.Do("MSET", "redisson_lock_token:{text}", "07", "redisson_lock_token:{huge}", "9007199254740993")
	store := redisson.StartStore(dial(t, server.Addr).client, true)

	answers := together(t, store, "a", "list", "listed", "text", "huge", "b")
	expect.Equal(t, "the good ones", [2]lockstore.Verdict{answers[0].Verdict, answers[5].Verdict}, [2]lockstore.Verdict{lockstore.Granted, lockstore.Granted})
	expect.Text(t, answers[1].Err, "it is no lock")
	for _, answer := range answers[2:5] {
		expect.Text(t, answer.Err, "not a whole number")
	}
	expect.Equal(t, "locks left by the bad ones", server.Do("EXISTS", "listed", "text", "huge"), "0")
}

func TestManyNamesShareAScript(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	together(t, redisson.StartStore(dial(t, server.Addr).client, false), expect.Numbered("n", 100)...)
	expect.Equal(t, "keys", server.Do("DBSIZE"), "101")
	if calls := server.Number("cmdstat_evalsha"); calls > 10 {
		t.Fatalf("100 names took %d scripts", calls)
	}
}

func TestAPlainClientSplitsItsBatchForAServerThatEnforcesSlots(t *testing.T) {
	t.Parallel()
	store := redisson.StartStore(dial(t, redistest.StartCluster(t, 1)[0].Addr).client, true)
	answers := together(t, store, "{}x", "a", "b", "a{b}c", "{{x}}")
	expect.Text(t, answers[0].Err, "make no hash tag")
	for _, answer := range answers[1:] {
		expect.Equal(t, "the answer", answer, lockstore.Answer{Verdict: lockstore.Granted, Token: 1, Tokens: 1})
	}
}
