package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/epoch"
)

// ErrNoLeader means that nobody leads an election just now.
var ErrNoLeader = errors.New("lock: there is no leader")

// ElectionConfig configures an Election. The zero value is ready to use.
type ElectionConfig struct {
	// Lease is how long a crashed leader stays in office, as [Config.Lease] is for a holder.
	Lease time.Duration
}

// Leader is the winner of an election. The zero value stands for nobody.
type Leader struct {
	// Value is what it gave to Campaign.
	Value string
	// Token is that of its hold, and higher than that of every earlier leader.
	Token int64
}

// Election chooses one leader among processes, and tells others who that is. It is safe for concurrent use.
// The leader is whoever holds the lock of the same name, and its value is that hold's label.
type Election struct {
	client      *redlatch.Client
	name, topic string
	lease       time.Duration
	inspector   *Inspector
	changes     *changeFeed
	herald      *electionHerald
	newest      epoch.Witness // the highest token seen
}

// NewElection returns the election of that name. It does no I/O.
func NewElection(client *redlatch.Client, name string, config ElectionConfig) (*Election, error) {
	changes, err := changeFeedOf(client)
	if err != nil {
		return nil, err
	}
	if err := checkText("the election's name", name); err != nil {
		return nil, err
	}
	e := &Election{client: client, name: name, topic: "E" + name, lease: config.Lease, changes: changes}
	if _, err := e.candidate(""); err != nil {
		return nil, err
	}
	if e.inspector, err = NewInspector(client); err != nil {
		return nil, err
	}
	if e.herald, err = core.Shared(changes.client, newElectionHerald); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Election) candidate(value string) (*Locker, error) {
	return New(e.client, Config{Lease: e.lease, Label: value, Fair: true})
}

// Campaign waits until the caller leads, as [Locker.Lock] waits for a lock. Candidates win in the order in which they came.
// The caller leads until the hold's context ends, and resigns with [Hold.Unlock].
//
// value is for the observers, such as an address: one line of text, up to [MaxLabelLength] bytes.
func (e *Election) Campaign(ctx context.Context, value string) (*Hold, error) {
	candidate, err := e.candidate(value)
	if errors.Is(err, redlatch.ErrClosed) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("lock: a candidate's value must be fit for a label: %w", err)
	}
	hold, err := candidate.Lock(ctx, e.name)
	if err == nil {
		e.herald.attend(e.topic, hold)
	}
	return hold, err
}

// Leader returns the present leader, or [ErrNoLeader]. One that has crashed is returned until its lease ends.
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	leader, _, err := e.read(ctx)
	if err == nil && leader == (Leader{}) {
		err = ErrNoLeader
	}
	return leader, err
}

// read returns the leader, if any, and what is left of its lease.
func (e *Election) read(ctx context.Context) (Leader, time.Duration, error) {
	newest := e.newest.Seen() // before the request, which a concurrent one may overtake
	status, err := e.inspector.Show(ctx, e.name)
	h := status.Holder
	// An older token is a former leader that a snapshot or a lagging replica has brought back.
	if err != nil || h == nil || h.Revoked || h.Kept || h.Token < newest {
		return Leader{}, 0, err
	}
	e.newest.Saw(h.Token)
	return Leader{Value: h.Label, Token: h.Token}, h.Remaining, nil
}
