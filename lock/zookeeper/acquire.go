package zookeeper

import (
	"errors"
	"math"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/lockstore"
)

const (
	// maxPathBytes bounds the paths of a session's nodes. The transaction that ends a session lists them all, and servers
	// cannot read one that is much larger than jute.maxbuffer, which is 1 MiB by default.
	maxPathBytes = 1_000_000
	// waiterTimeout is the least time for which a waiter keeps its place without asking again.
	waiterTimeout = 3 * time.Second
	// spentPoll is how often a waiter looks whether a folder whose sequence numbers have run out is empty.
	spentPoll = 100 * time.Millisecond
)

var busy = lockstore.Answer{Verdict: lockstore.Busy}

func (p *place) acquire(op lockstore.Op, start lease.Instant) (lockstore.Answer, error) {
	if err := p.enter(op); err != nil {
		return busy, err
	}
	if !p.granted {
		p.lapsesAt = start.Add(max(op.Lease, waiterTimeout))
	}
	s := p.session
	switch longest := s.presence.part(leasePart); {
	case op.Lease > longest:
		return busy, refusef("ZooKeeper now grants a shorter session, which allows a lease of %v; use that, or raise maxSessionTimeout", longest)
	case !s.presence.covers(start, op.Lease):
		return busy, errSilent
	case op.Action == lockstore.Lock && s.watches.has(p.watched, p.claim):
		if !s.online.Load() {
			return busy, zk.ErrConnectionClosed
		}
		return busy, nil
	}

	token, err := p.advance(op)
	switch {
	case err != nil:
	case token != 0:
		p.keep(start.Add(op.Lease))
		return lockstore.Answer{Verdict: lockstore.Granted, Token: token, Tokens: 1}, nil
	case op.Action == lockstore.Try && p.node.name == "":
		p.forget()
	case op.Action == lockstore.Try:
		_, err = p.leave()
	case p.spent != 0:
		return lockstore.Answer{Verdict: lockstore.Busy, Left: spentPoll}, nil
	}
	return busy, err
}

// enter gives the claim a standing in the current session, if it has none.
func (p *place) enter(op lockstore.Op) error {
	if p.leaving {
		if _, err := p.leave(); err != nil {
			return err
		}
	}
	if p.session != nil {
		return nil
	}
	s, err := p.store.current()
	if err != nil {
		return err
	}
	p.standing = standing{session: s, folder: s.Root + "/" + folderOf(p.name), prefix: nodePrefix(op.ID, op.Shared)}
	if s.pathBytes.Add(p.pathBytes()) > maxPathBytes {
		p.forget()
		return errFull
	}
	return nil
}

// advance takes the claim as far as it can go now. It returns the token of a grant, or zero.
func (p *place) advance(op lockstore.Op) (token int64, err error) {
	if err := p.findNode(); err != nil {
		return 0, err
	}
	for {
		switch {
		case p.spent != 0:
			if err := p.replaceFolder(); err != nil || p.spent != 0 {
				return 0, err
			}
		case p.node.name == "":
			if token, err = p.join(op); err != nil || token != 0 || p.node.name == "" {
				return token, err
			}
		case p.node.sequence > p.store.lastSequence:
			if err := p.stepOut(); err != nil {
				return 0, err
			}
		default:
			if token, err = p.lookAhead(op); !errors.Is(err, zk.ErrNoNode) {
				return token, err
			}
		}
	}
}

// join adds the claim's node to the queue, and returns a token if it is the only one. A Try that would have to wait adds
// none, since others would find the lock waited for.
func (p *place) join(op lockstore.Op) (token int64, err error) {
	s := p.session
	defer p.store.letNextJoin(p)
	for folderLikely := p.after != nil && op.Action == lockstore.Lock; ; folderLikely = false {
		if !folderLikely {
			if taken, err := p.createFolder(op); taken || err != nil {
				return 0, err
			}
		}
		data := []byte(op.Owner + "\n" + p.name)
		results, err := s.conn.Multi(
			&zk.CreateRequest{Path: p.folder + "/" + p.prefix, Data: data, Acl: s.acl, Flags: zk.FlagEphemeralSequential}, p.stamp())
		if errors.Is(err, zk.ErrNoNode) { // the last to leave has just removed the folder
			continue
		}
		if err != nil {
			p.unsure = errors.Is(s.explain(err), redlatch.ErrUnavailable)
			return 0, err
		}
		p.node = parseNode(path.Base(results[0].String))
		if folder := results[1].Stat; folder.NumChildren == 1 && p.node.sequence <= p.store.lastSequence {
			return folder.Mzxid, nil
		}
		return 0, nil
	}
}

// createFolder makes sure of the folder, and reports whether a Try is in vain.
func (p *place) createFolder(op lockstore.Op) (taken bool, err error) {
	s := p.session
	_, err = s.conn.CreateContainer(p.folder, nil, zk.FlagContainer, s.acl)
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return false, s.prepareRoot()
	case errors.Is(err, zk.ErrNodeExists) && op.Action == lockstore.Try:
		queue, err := s.list(p.folder)
		_, taken = node{shared: op.Shared, sequence: math.MaxInt64}.blocker(queue)
		return taken, err
	}
	return false, unless(err, zk.ErrNodeExists)
}

// stamp is a write whose reply has its zxid, and the length of the queue. It changes the folder, which nobody watches.
func (p *place) stamp() *zk.SetDataRequest {
	return &zk.SetDataRequest{Path: p.folder, Version: anyVersion}
}

// lookAhead takes the lock if nobody is in the way, and otherwise watches the nearest who is. It returns zk.ErrNoNode if the
// queue changed meanwhile. A stale list does no harm, since the nodes ahead only ever leave.
func (p *place) lookAhead(op lockstore.Op) (token int64, err error) {
	s := p.session
	queue, err := s.list(p.folder)
	if err != nil {
		return 0, err
	}
	if !slices.Contains(queue, p.node) { // somebody has deleted it by hand
		p.node, p.granted = node{}, false
		return 0, zk.ErrNoNode
	}
	if blocker, found := p.node.blocker(queue); found {
		if op.Action == lockstore.Try {
			return 0, nil
		}
		p.watched = p.folder + "/" + blocker.name
		return 0, s.watches.add(s.conn, p.watched, p.claim)
	}
	// The zxid of the node's creation would not do: a holder of several names has the highest token of them all.
	results, err := s.conn.Multi(&zk.CheckVersionRequest{Path: p.path(), Version: anyVersion}, p.stamp())
	if err != nil {
		return 0, err
	}
	return results[1].Stat.Mzxid, nil
}

// stepOut deletes a node whose sequence number is too high, so that the queue drains and a new folder can count from zero.
func (p *place) stepOut() error {
	_, folder, err := p.session.conn.Exists(p.folder)
	if err != nil {
		return err
	}
	if _, err := p.deleteNode(); err != nil {
		return err
	}
	p.node, p.spent = node{}, folder.Czxid
	return nil
}

// replaceFolder deletes the spent folder if it is empty, and notes if it is gone.
func (p *place) replaceFolder() error {
	exists, folder, err := p.session.conn.Exists(p.folder)
	switch {
	case err != nil:
		return err
	case exists && folder.Czxid == p.spent && folder.NumChildren > 0:
		return nil
	case exists && folder.Czxid == p.spent:
		if err := unless(p.session.conn.Delete(p.folder, anyVersion), zk.ErrNoNode); err != nil {
			return unless(err, zk.ErrNotEmpty)
		}
	}
	p.spent = 0
	return nil
}
