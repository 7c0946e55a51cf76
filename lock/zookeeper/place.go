package zookeeper

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

// place is what ZooKeeper has of one claim. It belongs to the goroutine that serves it, but for errands and keptUntil.
type place struct {
	errands
	store *store
	claim lockstore.Claim
	name  string
	// joined is closed once the claim has joined the queue or failed to, and after is that of the claim before it.
	joined, after chan struct{}
	keptUntil     atomic.Int64 // the instant until which its holder was promised the lock

	standing
}

// standing is a claim's state in one session. It is zero if the claim has nothing there.
type standing struct {
	session        *session
	folder, prefix string
	node           node          // zero until it has joined
	unsure         bool          // a create got no answer, so there may be a node after all
	watched        string        // the path of the node that it waits for
	spent          int64         // the zxid that created a folder whose sequence numbers have run out
	granted        bool          // the engine has been told so
	leaving        bool          // its node may have been deleted
	lapsesAt       lease.Instant // when to leave, unless the claim is heard from
	failures       int           // to leave, in a row
}

func (p *place) path() string { return p.folder + "/" + p.node.name }

// perform carries out an operation that the engine made no later than start.
func (p *place) perform(op lockstore.Op, start lease.Instant) (answer lockstore.Answer) {
	if p.session != nil && p.session.over() {
		p.forget()
	}
	var err error
	switch op.Action {
	case lockstore.Renew:
		answer.Verdict, err = p.renew(op, start)
	case lockstore.Release:
		answer.Verdict, err = p.release()
	default:
		answer, err = p.acquire(op, start)
	}
	if err != nil {
		if p.session != nil {
			err = p.session.explain(err)
		}
		return lockstore.Answer{Err: err, Transient: errors.Is(err, redlatch.ErrUnavailable)}
	}
	return answer
}

// renew needs nothing for op.Floor, which is a zxid that has been committed.
func (p *place) renew(op lockstore.Op, start lease.Instant) (lockstore.Verdict, error) {
	if !p.granted || p.leaving || op.Lease > p.session.presence.part(leasePart) {
		return lockstore.Gone, nil
	}
	if !p.session.presence.covers(start, op.Lease) {
		return 0, errSilent
	}
	if err := p.session.prove(); err != nil {
		return 0, err
	}
	// Somebody may have deleted it by hand. With most errors, the driver says that the node exists.
	if exists, _, err := p.session.conn.Exists(p.path()); err != nil || !exists {
		return lockstore.Gone, err
	}
	p.keep(start.Add(op.Lease))
	return lockstore.Done, nil
}

// keep promises the lock until then, at the least.
func (p *place) keep(until lease.Instant) {
	if !p.granted || until > p.lapsesAt {
		p.granted, p.lapsesAt = true, until
		p.keptUntil.Store(int64(until))
	}
}

func (p *place) release() (lockstore.Verdict, error) {
	granted := p.granted
	deleted, err := p.leave()
	if granted && deleted {
		return lockstore.Done, err
	}
	return lockstore.Gone, err
}

// lapse removes a claim that has not been heard from. Its node would block others for as long as the session lives.
func (p *place) lapse() { _, _ = p.leave() }

// leave deletes the claim's node, and the folder if that leaves it empty. After an error it is due to be called again.
func (p *place) leave() (deleted bool, err error) {
	p.leaving = true
	p.keptUntil.Store(0)
	if p.session != nil && !p.session.over() {
		p.store.exits <- struct{}{}
		defer func() { <-p.store.exits }()
		if deleted, err = p.deleteNode(); err != nil {
			p.lapsesAt = lease.Now().Add(backoff.Length(50*time.Millisecond, time.Second, min(p.failures, 8)))
			p.failures++
			return false, err
		}
		// ZooKeeper removes an empty container too, but only some 10,000 in a minute.
		_ = p.session.conn.Delete(p.folder, anyVersion)
	}
	p.forget()
	return deleted, nil
}

func (p *place) deleteNode() (deleted bool, err error) {
	if err := p.findNode(); err != nil || p.node.name == "" {
		return false, err
	}
	err = p.session.conn.Delete(p.path(), anyVersion)
	return err == nil, unless(err, zk.ErrNoNode)
}

// findNode learns the outcome of a create that got no answer.
func (p *place) findNode() error {
	if !p.unsure {
		return nil
	}
	// Once a later write has committed, the create has been applied on this server too, or never will be.
	if err := p.session.prove(); err != nil {
		return err
	}
	queue, err := p.session.list(p.folder)
	if i := slices.IndexFunc(queue, func(n node) bool { return strings.HasPrefix(n.name, p.prefix) }); i >= 0 {
		p.node = queue[i]
	}
	p.unsure = err != nil
	return err
}

// pathBytes is what the claim's node adds to the transaction that ends the session.
func (p *place) pathBytes() int64 {
	return int64(4 + len(p.folder) + 1 + len(p.prefix) + sequenceDigits)
}

func (p *place) forget() {
	if p.session != nil {
		p.session.watches.remove(p.watched, p.claim)
		p.session.pathBytes.Add(-p.pathBytes())
	}
	p.standing = standing{}
	p.keptUntil.Store(0)
}
