package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/script"
)

// MaxLatchCount is the highest count of a latch.
const MaxLatchCount int64 = 1e15

// latchMemory is how long Redis remembers an unnamed count-down for its resend, and a deleted latch for its waiters.
const latchMemory = time.Minute

var latchScript = script.Load("latch.lua", luaFiles, epoch.Lua)

// ErrNoLatch means that a latch has no count that can be trusted: it was never set, has expired or was deleted, or Redis
// may have lost writes to it. The error that wraps it says which.
var ErrNoLatch = errors.New("lock: no such latch")

var latchFailures = map[string]error{
	"absent":  fmt.Errorf("%w: it was never set, has expired, or Redis has lost it", ErrNoLatch),
	"deleted": fmt.Errorf("%w: it was deleted", ErrNoLatch),
	"lost":    fmt.Errorf("%w: Redis may have lost writes to it in a restart or failover; set it again", ErrNoLatch),
	"late":    outcomeUnknown(fmt.Errorf("%w: the count-down took over %v to arrive", redlatch.ErrUnavailable, latchMemory)),
}

// LatchConfig configures a Latch. The zero value is ready to use.
type LatchConfig struct {
	// Retention is how long Redis keeps the latch, open or not, after it was last set or counted down. The value of the
	// client that sets the count applies. The default is 24 h.
	Retention time.Duration
}

// Latch lets any number of processes wait until a count has reached zero. It is safe for concurrent use.
//
// Only count-downs open it. One that is absent, or that Redis may have lost writes to, gives [ErrNoLatch].
type Latch struct {
	changes    *changeFeed
	key, topic string
	retention  int64 // in milliseconds
	witness    epoch.Witness
}

// NewLatch returns the latch of that name. Latches have names of their own, apart from locks. It does no I/O.
func NewLatch(client *redlatch.Client, name string, config LatchConfig) (*Latch, error) {
	changes, err := changeFeedOf(client)
	if err != nil {
		return nil, err
	}
	if err := checkText("the latch's name", name); err != nil {
		return nil, err
	}
	retention, err := retentionMillis("LatchConfig.Retention", config.Retention)
	if err != nil {
		return nil, err
	}
	return &Latch{changes: changes, key: changes.client.Settings().Keys.Latch(name), topic: "L" + name, retention: retention}, nil
}

// Create sets the count if there is no latch, and reports whether it did. It leaves an open latch open, so every
// participant may call it, also after a restart.
func (l *Latch) Create(ctx context.Context, count int64) (bool, error) {
	return l.setCount(ctx, count, false)
}

// TrySetCount is Create that also closes an open latch for a new round, in which each participant counts again. Those who
// waited for the earlier round still return nil.
func (l *Latch) TrySetCount(ctx context.Context, count int64) (bool, error) {
	return l.setCount(ctx, count, true)
}

func (l *Latch) setCount(ctx context.Context, count int64, replaceOpen bool) (bool, error) {
	if count < 0 || count > MaxLatchCount {
		return false, fmt.Errorf("lock: the latch's count is %d; use 0 to %d", count, MaxLatchCount)
	}
	present, err := l.read(ctx, "")
	if err != nil || present.err() == nil && (present.count > 0 || !replaceOpen) {
		return false, err
	}
	mine, err := l.send(ctx, l.call(newLatchID(), "set").Text(present.id).Int(count).Int(l.retention), writesOnce)
	return err == nil && mine.state != "absent", err
}

// CountDown lowers the count by one, unless it is zero, and returns what is left. It takes effect at most once. If an error
// leaves the outcome unknown, a second call may count again; [Latch.CountDownAs] is safe to repeat.
func (l *Latch) CountDown(ctx context.Context) (left int64, err error) {
	return l.countDown(ctx, "C"+newLatchID(), latchMemory)
}

// CountDownAs is CountDown for a named participant, who counts once in a round however often, and from whichever
// process, it calls.
func (l *Latch) CountDownAs(ctx context.Context, participant string) (left int64, err error) {
	if err := checkText("the participant's name", participant); err != nil {
		return 0, err
	}
	return l.countDown(ctx, "P"+participant, 0)
}

// countDown leaves a mark that is kept for the given time, or with 0 for the whole round.
func (l *Latch) countDown(ctx context.Context, mark string, keep time.Duration) (int64, error) {
	present, err := l.present(ctx)
	if err != nil || present.count == 0 {
		return 0, err
	}
	var keptUntil int64
	if keep > 0 {
		keptUntil = present.now + keep.Microseconds()
	}
	after, err := l.send(ctx, l.call(present.id, "down").Text(mark).Int(keptUntil), writesOnce)
	if err != nil {
		return 0, err
	}
	return after.count, after.err()
}

// Count returns how many count-downs are missing.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	present, err := l.present(ctx)
	return present.count, err
}

// Delete removes the latch, if there is one. Its waiters get [ErrNoLatch], unless it had opened.
func (l *Latch) Delete(ctx context.Context) error {
	present, err := l.read(ctx, "")
	if err == nil && present.id != "" {
		_, err = l.send(ctx, l.call(present.id, "delete").Int(latchMemory.Milliseconds()), writesOnce)
	}
	return err
}

// latchRound is what Redis says of one setting of the count.
type latchRound struct {
	id, state  string
	count, now int64
}

func (r latchRound) err() error { return latchFailures[r.state] }

// present returns the present round, which must be live.
func (l *Latch) present(ctx context.Context) (latchRound, error) {
	r, err := l.read(ctx, "")
	if err != nil {
		return r, err
	}
	return r, r.err()
}

// read returns the round with that id, or with "" the present one.
func (l *Latch) read(ctx context.Context, id string) (latchRound, error) {
	return l.send(ctx, l.call(id, "read"), onlyReads)
}

func (l *Latch) call(roundID, operation string) *script.Call {
	settings := l.changes.client.Settings()
	return latchScript.Call([]string{l.key}, 9).Int(settings.MaxLease.Microseconds()).Int(l.witness.Seen()).
		Text(settings.Keys.Changes()).Text(l.topic).Text(roundID).Text(operation)
}

func (l *Latch) send(ctx context.Context, call *script.Call, effect callEffect) (latchRound, error) {
	reply, err := callScript(ctx, l.changes.client, call, effect)
	if err != nil {
		return latchRound{}, err
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(reply[i], 10, 64) // the script printed it
		return n
	}
	l.witness.Saw(number(4))
	if number(5) == 1 {
		l.changes.client.WarnOnce(epoch.BlindWarning)
	}
	return latchRound{state: reply[0], count: number(1), id: reply[2], now: number(3)}, nil
}

func newLatchID() string { return rand.Text()[:16] }
