package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/redistest"
	"github.com/redlatch/redlatch/lock"
)

// TestRandomCallsUnderFaults mixes calls with cancellations and network faults. No two conflicting holds may overlap, tokens
// must rise, and at the end nothing may be held: where the lease is long, an orphan would stay.
func TestRandomCallsUnderFaults(t *testing.T) {
	everywhere := func() []move { return []move{takeToWrite, takeToRead, takeSet, downgrade, reenter, takeOver} }
	locktest.Together(t, subtests{
		"mutex":      func(t *testing.T) { newGame(t, takeToWrite).onOneServer(long) },
		"every kind": func(t *testing.T) { newGame(t, append(everywhere(), takePermits, takeFairly)...).onOneServer(long) },
	})
	locktest.Together(t, subtests{
		"every kind, with lapses and a loss of data": func(t *testing.T) {
			newGame(t, append(everywhere(), takePermits, takeFairly, handOver)...).onOneServer(short)
		},
		"quorum": func(t *testing.T) { newGame(t, everywhere()...).onAQuorum() },
	})
}

// game is a few names that players fight over.
type game struct {
	t      *testing.T
	names  []string
	guards []locktest.Guard
	moves  []move
	made   []atomic.Int64 // how often each move got its lock
	over   atomic.Bool
	wg     sync.WaitGroup
}

// player is a goroutine.
type player struct {
	*game
	*rand.Rand
	locker, fair *lock.Locker
}

// move takes name i in some way, and returns the hold to unlock, even beside an error.
type move func(ctx context.Context, p player, i int) (*lock.Hold, error)

func newGame(t *testing.T, moves ...move) *game {
	return &game{t: t, names: expect.Numbered("job", 3), guards: make([]locktest.Guard, 3), moves: moves, made: make([]atomic.Int64, len(moves))}
}

func (g *game) onOneServer(lease time.Duration) {
	server := redistest.Start(g.t)
	observer := newPeer(g.t, server.Addr, lease).fresh()
	var links []*redistest.Proxy
	for client := range uint64(3) {
		link := redistest.NewProxy(g.t, server.Addr)
		p := newPeer(g.t, link.Addr, lease)
		g.enter(client, p.reentrant().Locker, p.with(lock.Config{Fair: true}).Locker)
		g.disturb(client, link)
		links = append(links, link)
	}
	defer g.finish(observer.as(locktest.Writer))
	if lease == long {
		g.playFor(2 * time.Second)
		return
	}
	strike := redistest.Losses["restart from an old snapshot"](g.t, server)
	g.playFor(0)
	links[0].Redirect("127.0.0.1:" + redistest.ReservePort(g.t))
	strike()
	g.playFor(0)
	links[0].Redirect(server.Addr)
	g.playFor(time.Second)
}

func (g *game) onAQuorum() {
	q := startQuorum(g.t, long)
	q.observers[0].setClockAhead(g.names[0])
	m := q.connect(g.t)
	for client := range uint64(2) {
		l, err := lock.NewQuorum(expect.Patient(g.t), q.through(g.t, m.links).clients, lock.Config{Lease: long, Reentrant: true})
		expect.Nil(g.t, err)
		g.enter(client, l, nil)
	}
	defer g.finish(m.as(g.t, lock.Config{Lease: long}, locktest.Writer))
	for i, link := range m.links {
		g.disturb(uint64(i), link)
	}
	g.playFor(3 * time.Second)
}

// enter starts the players of a client.
func (g *game) enter(client uint64, locker, fair *lock.Locker) {
	for goroutine := range uint64(4) {
		g.wg.Go(func() {
			for p := (player{g, rand.New(rand.NewPCG(client, goroutine)), locker, fair}); !g.over.Load(); {
				if err := p.play(); err != nil {
					g.t.Error(err)
					return
				}
			}
		})
	}
}

// playFor returns after least, once every move has been made anew.
func (g *game) playFor(least time.Duration) {
	for i := range g.made {
		g.made[i].Store(0)
	}
	time.Sleep(least)
	for i := range g.made {
		redistest.Eventually(g.t, "every move has been made", func() bool { return g.made[i].Load() > 0 || g.t.Failed() })
	}
}

func (g *game) finish(writer locktest.Actor) {
	g.over.Store(true)
	g.wg.Wait()
	for i, name := range g.names {
		h := writer.Take(name)
		expect.Nil(g.t, g.guards[i].Enter(h, locktest.Share{}))
	}
}

// disturb puts faults on a link until the game is over.
func (g *game) disturb(seed uint64, link *redistest.Proxy) {
	random := rand.New(rand.NewPCG(seed, 100))
	pause := func() { time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond) }
	g.wg.Go(func() {
		for ; !g.over.Load(); pause() {
			fault := link.Once(redistest.Action(random.IntN(4)), "Ljob")
			if random.IntN(10) == 0 {
				link.BlackHole()
			}
			pause()
			fault.Release()
			link.Heal()
		}
	})
}

func (p player) play() error {
	limit := time.Millisecond << p.IntN(13) // up to 4 s, so that on any machine some calls are cut short and some are not
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	m := p.IntN(len(p.moves))
	h, err := p.moves[m](ctx, p, p.IntN(len(p.names)))
	if err == nil {
		p.made[m].Add(1)
		time.Sleep(time.Duration(p.IntN(3)) * time.Millisecond)
	} else {
		time.Sleep(time.Millisecond)
	}
	if err = p.unexpected(err); h != nil {
		err = errors.Join(err, p.unexpected(h.Unlock(ctx)))
	}
	return err
}

func (p player) unexpected(err error) error {
	expected := []error{lock.ErrLocked, context.DeadlineExceeded, redlatch.ErrUnavailable}
	if len(p.moves) > 1 {
		expected = append(expected, lock.ErrLost) // by a takeover
	}
	if slices.ContainsFunc(expected, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}

func (p player) take(ctx context.Context, taker locktest.Taker, i int) (*lock.Hold, error) {
	acquire := taker.Lock
	if p.IntN(4) == 0 {
		acquire = taker.Try
	}
	h, err := acquire(ctx, p.names[i])
	if err != nil {
		return nil, err
	}
	return h, p.guards[i].Enter(h, taker.Share)
}

func takeToWrite(ctx context.Context, p player, i int) (*lock.Hold, error) {
	return p.take(ctx, locktest.Writer(p.locker), i)
}

func takeToRead(ctx context.Context, p player, i int) (*lock.Hold, error) {
	return p.take(ctx, locktest.Reader(p.locker), i)
}

func takeFairly(ctx context.Context, p player, i int) (*lock.Hold, error) {
	return p.take(ctx, []locktest.Way{locktest.Writer, locktest.Reader}[p.IntN(2)](p.fair), i)
}

func takePermits(ctx context.Context, p player, i int) (*lock.Hold, error) {
	return p.take(ctx, locktest.Permits(1+p.Int64N(3), 3+p.Int64N(5)/4)(p.locker), i)
}

func takeOver(ctx context.Context, p player, i int) (*lock.Hold, error) {
	return p.take(ctx, locktest.Taker{Lock: p.locker.Takeover, Try: p.locker.TryLock}, i)
}

func takeSet(ctx context.Context, p player, i int) (*lock.Hold, error) {
	j := (i + 1 + p.IntN(2)) % len(p.names)
	set, share := lock.Set{Write: []string{p.names[i]}, Read: []string{p.names[j]}}, locktest.Share{Read: true}
	if p.IntN(2) == 0 {
		set.Write, share = append(set.Write, p.names[j]), locktest.Share{}
	}
	h, err := p.locker.LockSet(ctx, set)
	if err != nil {
		return nil, err
	}
	return h, errors.Join(p.guards[i].Enter(h, locktest.Share{}), p.guards[j].Enter(h, share))
}

func downgrade(ctx context.Context, p player, i int) (*lock.Hold, error) {
	h, err := takeToWrite(ctx, p, i)
	if err != nil {
		return h, err
	}
	kept, err := h.Downgrade(ctx)
	if err != nil {
		return h, err
	}
	return kept, p.guards[i].Stay(kept, locktest.Share{Read: true})
}

func reenter(ctx context.Context, p player, i int) (*lock.Hold, error) {
	outer, err := takeToWrite(ctx, p, i)
	if err != nil {
		return outer, err
	}
	inner, err := p.locker.Lock(outer.Context(), p.names[i])
	if err != nil {
		return outer, errors.Join(err, context.Cause(outer.Context()))
	}
	if err := outer.Unlock(ctx); err != nil {
		return inner, err
	}
	return inner, p.guards[i].Stay(inner, locktest.Share{})
}

// handOver is patient, as a hand-over that is given up blocks the name for a lease.
func handOver(ctx context.Context, p player, i int) (*lock.Hold, error) {
	h, err := takeToWrite(ctx, p, i)
	if err != nil {
		return h, err
	}
	handle, err := h.Export(p.t.Context())
	if err != nil {
		return h, err
	}
	if h, err = p.locker.Import(p.t.Context(), handle); err != nil {
		return nil, err
	}
	return h, p.guards[i].Enter(h, locktest.Share{})
}
