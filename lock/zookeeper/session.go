package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch/internal/lease"
)

// session is one ZooKeeper session, with a driver of its own.
type session struct {
	*settings
	acl      []zk.ACL
	conn     *zk.Conn
	events   <-chan zk.Event // closed when the driver has stopped
	link     *link
	presence presence
	online   atomic.Bool
	changed  func() // is called when a connection is made

	proofs    rounds[struct{}]
	listings  rounds[[]node]
	watches   watches
	pathBytes atomic.Int64 // of its nodes
}

// openSession returns a session whose root is ready, or leaves nothing behind.
func openSession(ctx context.Context, settings *settings, changed func()) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &session{settings: settings, acl: settings.acl(), changed: changed}
	s.presence.timeout = s.SessionTimeout
	s.link = newLink(s.servers, &s.presence)
	var err error
	s.conn, s.events, err = zk.Connect(s.servers, s.SessionTimeout,
		zk.WithHostProvider(s.link), zk.WithDialer(s.link.dial), zk.WithLogger(s), zk.WithEventCallback(s.notice))
	if err != nil {
		s.link.cut()
		return nil, fmt.Errorf("zookeeper: %w", err)
	}

	detach := context.AfterFunc(ctx, s.link.cut) // which fails the driver's calls
	if s.User != "" {
		err = s.conn.AddAuth("digest", []byte(s.User+":"+s.Password))
	}
	if err == nil {
		err = s.prepareRoot()
	}
	if err = s.explain(err); !detach() {
		err = ctx.Err()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Printf takes the driver's messages, none of which has credentials.
func (s *session) Printf(format string, args ...any) {
	s.Logger.Debug("redlatch: ZooKeeper driver", "message", fmt.Sprintf(format, args...))
}

// notice runs on the driver's goroutines.
func (s *session) notice(event zk.Event) {
	switch {
	case event.Type != zk.EventSession:
		s.watches.fire(event.Path)
	case event.State == zk.StateHasSession:
		s.online.Store(true)
		s.changed()
	case event.State == zk.StateExpired:
		s.link.cut() // before the driver can start another
	case event.State == zk.StateDisconnected && s.online.Swap(false) && !s.over():
		s.Logger.Warn("redlatch: the connection to ZooKeeper is lost", "server", event.Server, "root", s.Root)
	}
}

// over reports whether the session has expired or been given up. Its nodes are gone, or will be with no help.
func (s *session) over() bool { return s.link.ctx.Err() != nil }

// beat sends heartbeats until the session is over. The driver's own are too rare, and it does not report their answers.
func (s *session) beat() {
	for {
		select {
		case <-s.link.ctx.Done():
			return
		case <-time.After(s.presence.part(beatPart)):
		}
		sent := lease.Now()
		if _, _, err := s.conn.Exists(s.Root); err == nil {
			s.presence.answered(beat{sent: sent, answered: lease.Now()})
		} else if s.presence.hopeless(lease.Now()) {
			s.link.cut()
		}
	}
}

// close ends the session at the server too, unless the link has been cut, and waits for the driver.
func (s *session) close() {
	s.online.Store(false)
	s.conn.Close()
	s.link.cut()
	for range s.events { // notice has seen them
	}
}

// prove returns nil if a quorum has committed a request of this session that was sent after the call. It is a write that
// changes nothing: a server that is cut off goes on answering reads for a while, and even a sync.
func (s *session) prove() error {
	_, err := s.proofs.share("", func() (struct{}, error) {
		_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: s.Root, Version: anyVersion})
		return struct{}{}, unless(err, zk.ErrNoNode)
	})
	return err
}

// list returns a lock's queue, in no order, as it was after this session's last write or later. Callers share the slice.
func (s *session) list(folder string) ([]node, error) {
	return s.listings.share(folder, func() ([]node, error) {
		names, _, err := s.conn.Children(folder)
		if errors.Is(err, zk.ErrNoNode) {
			return nil, nil
		}
		queue := make([]node, len(names))
		for i, name := range names {
			queue[i] = parseNode(name)
		}
		return queue, err
	})
}
