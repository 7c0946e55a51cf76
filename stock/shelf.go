package stock

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/keyspace"
	"github.com/redlatch/redlatch/internal/script"
	"github.com/redlatch/redlatch/queue"
)

//go:embed lua
var lua embed.FS

var (
	batchScript   = script.Load("batch.lua", lua, epoch.Lua)
	catalogScript = script.Load("catalog.lua", lua, epoch.Lua)
	claimScript   = script.Load("claim.lua", lua, epoch.Lua)
)

// DefaultHoldFor is what a zero Config.HoldFor stands for.
const DefaultHoldFor = 15 * time.Minute

const shortestHold, longestHold = time.Millisecond, 365 * 24 * time.Hour

// Config configures a Shelf. The zero value is ready to use.
type Config struct {
	// HoldFor is how long a reservation made through this shelf waits for Confirm, from 1 ms to a year. The default is 15
	// minutes.
	HoldFor time.Duration

	// Store, if set, gets every sale before Confirm returns, and rebuilds an item after Redis may have lost writes. Give it
	// to every shelf of the prefix, and close it after the client.
	Store Store

	// Events, if set, gets an Event for each change of an order, at least once. From the first time that such a shelf touches
	// an item, the changes made through other shelves are sent too. Give all shelves of a prefix the same queue.
	Events *queue.Queue[Event]
}

// Shelf is the stock of a client's prefix. It is safe for concurrent use. Make one and share it: its calls travel together,
// and its goroutines end when the client closes.
type Shelf struct {
	client *core.Client
	keys   keyspace.Stock
	store  Store
	events *queue.Queue[Event]
	// The arguments that the scripts start with.
	maxLease, abilities, holdFor string

	batcher   *batch.Batcher[*step]
	commits   chan *commit
	unsettled chan unsettled
	reading   chan struct{} // has an element for each item that is being read from the store
	catalog   epoch.Witness
	claims    *claims

	mu       sync.Mutex // guards the rest, and what each known has but its witness
	known    map[string]*known
	mending  map[string]*flight
	relaying map[string]*flight
}

// New returns a shelf. It does no I/O.
func New(client *redlatch.Client, config Config) (*Shelf, error) {
	if client == nil {
		return nil, errors.New("stock: the client is nil")
	}
	holdFor := cmp.Or(config.HoldFor, DefaultHoldFor)
	if holdFor < shortestHold || holdFor > longestHold {
		return nil, fmt.Errorf("stock: Config.HoldFor is %v; use %v to %v", holdFor, shortestHold, longestHold)
	}
	c := (*core.Client)(client)
	open, err := core.Shared(c, func(*core.Client) *claims { return &claims{} })
	if err != nil {
		return nil, err
	}
	s := &Shelf{
		client:   c,
		claims:   open,
		keys:     c.Settings().Keys.Stock(),
		store:    config.Store,
		events:   config.Events,
		maxLease: strconv.FormatInt(client.MaxLease().Microseconds(), 10),
		holdFor:  strconv.FormatInt(holdFor.Microseconds(), 10),
		known:    map[string]*known{},
		mending:  map[string]*flight{},
		relaying: map[string]*flight{},
	}
	var oneSlot keyspace.Keys
	for i := range oneSlot {
		oneSlot[i] = s.keys.Catalog
	}
	s.batcher = batch.New(c, oneSlot, s.encode).Eager(eagerLines)
	if s.events != nil {
		s.abilities += "e"
	}
	if s.store != nil {
		s.abilities += "s"
		s.commits, s.unsettled = make(chan *commit, commitGroups), make(chan unsettled, commitGroups)
		s.reading = make(chan struct{}, mostReads)
		c.Go(s.commitAll)
		c.Go(s.followUp)
	}
	c.Go(s.tend)
	return s, nil
}

func (s *Shelf) prefix() string { return string(s.client.Settings().Keys) }

// call starts a call with the arguments that every script takes.
func (s *Shelf) call(source *script.Script, keys []string, room int) *script.Call {
	call := source.BulkCall(len(keys), 2+room)
	for i := range keys {
		call.Ref(&keys[i])
	}
	return call.Ref(&s.maxLease).Ref(&s.abilities)
}

// each does work on many things at once, so that their steps share batches. It stops at the first error.
func each[T any](ctx context.Context, things []T, work func(ctx context.Context, i int, thing T) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(batch.MaxWeight)
	for i, thing := range things {
		if inner.Err() == nil {
			group.Go(func() error { return work(inner, i, thing) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
