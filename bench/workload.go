package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

// Tables without a target, and those of the lock kinds and the quorum, have short rounds,
// or there would be too many to run them all.
const fullRound, shortRound = time.Second, 300 * time.Millisecond

// workload is one table: goroutines that repeat an operation as fast as they can.
type workload struct {
	name   string
	length time.Duration // of a round
	// target is the ratio aimed at to the fastest peer, and rivalTarget that to the fastest set-up of the library rival.
	target, rival, rivalTarget string
	// inMemory says that the operation stays in the process, and may take less time than a look at the clock.
	inMemory bool
	// prorated counts a call that is under way when the round ends for its part in the round, or a short round would
	// wrong a contender with long calls. It does not suit calls that spend their time waiting for a lock.
	prorated bool
	// stalled is how many of the servers answer nothing during a round.
	stalled    int
	contenders []contender
}

// batch is how many calls are timed as one.
func (w workload) batch() int {
	if w.inMemory {
		return 256
	}
	return 1
}

// setup is one library in one configuration. connect makes a client of it, which h closes.
type setup[C any] struct {
	name    string
	ours    bool
	connect func(h *harness, addr string) C
}

// contender is one row: a setup put to a workload.
type contender struct {
	name    string
	ours    bool
	jit     bool // it runs in the JVM, and needs a long warm-up
	prepare func(stage) (trial, error)
}

// stage is an empty server, for one contender's turn.
type stage struct {
	*harness // closed after the turn
	server   *redistest.Server
	// addr is the link that is measured. Preparations that need not take it go straight to the server.
	// A feature with several servers has an address for each, joined by commas.
	addr string
}

// enter makes a contender of each setup. ctx bounds the preparation.
func enter[C any](setups []setup[C], prepare func(ctx context.Context, on stage, who setup[C]) (trial, error)) []contender {
	contenders := make([]contender, len(setups))
	for i, who := range setups {
		contenders[i] = contender{name: who.name, ours: who.ours, prepare: func(on stage) (trial, error) {
			ctx, cancel := context.WithTimeout(context.Background(), redistest.Patience)
			defer cancel()
			return prepare(ctx, on, who)
		}}
	}
	return contenders
}

// trial is a contender that is ready to be timed.
type trial struct {
	goroutines int
	// operation returns what one goroutine repeats. No two passes of a table, warm-ups included, have the same number.
	operation func(goroutine, pass int) operation
	// elsewhere, if set, readies a pass in another process, and stands in for goroutines and operation.
	elsewhere func(pass int) (timed, error)
	// events, if any, are counted by the operations, and get a column each.
	events map[string]*atomic.Int64
	// verify, if set, checks after a timed pass what a single operation cannot see.
	verify func(ctx context.Context, s sample) error
}

// operation is given the number of calls that its goroutine has made. An error counts as a failure, but for errWrong.
type operation func(ctx context.Context, i int) error

// errWrong ends the benchmark: the contender has not done the work that its row claims.
var errWrong = errors.New("wrong result")

func wrong(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
}

// counted returns, say, "1 member" or "10 members".
func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
