package zookeeper

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/lease"
)

// link makes the connections of one session, as the driver's host provider and dialer. Left to itself, the driver would
// keep the granted timeout private, look names up only once, stay with a silent server until every lease has run out, and
// carry requests over from an expired session into a new one.
type link struct {
	servers  []string
	presence *presence
	ctx      context.Context // ends when the link is cut
	cut      context.CancelFunc
	zxid     lastZxid

	// These belong to the driver's goroutine.
	next, tried int
	connected   time.Time // zero after a failed attempt

	mu      sync.Mutex
	failure error
}

func newLink(servers []string, presence *presence) *link {
	l := &link{servers: servers, presence: presence, failure: errors.New("the connection was closed")}
	l.ctx, l.cut = context.WithCancel(context.Background())
	return l
}

func (l *link) Init([]string) error { return nil }
func (l *link) Len() int            { return len(l.servers) }
func (l *link) Connected()          { l.connected = time.Now() }

// Next has the driver pause for a second after each round of the servers. A connection that has lasted starts a new round.
func (l *link) Next() (server string, pause bool) {
	if !l.connected.IsZero() && time.Since(l.connected) > lease.Shortest {
		l.tried = 0
	}
	if pause = l.tried == len(l.servers); pause {
		l.tried = 0
	}
	l.next, l.tried, l.connected = (l.next+1)%len(l.servers), l.tried+1, time.Time{}
	return l.servers[l.next], pause
}

// patience is how long a server may be silent.
func (l *link) patience() time.Duration { return max(time.Second, l.presence.part(silencePart)) }

func (l *link) dial(network, address string, _ time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: l.patience()}).DialContext(l.ctx, network, address)
	if err != nil {
		return nil, l.failed(err)
	}
	detach := context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	return &socket{Conn: conn, link: l, reader: bufio.NewReader(conn), dialed: lease.Now(), detach: detach, zxid: l.zxid.Load()}, nil
}

func (l *link) failed(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	return err
}

func (l *link) lastFailure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// socket is a connection that reads the server's handshake on its way to the driver, and sets its own read deadlines.
type socket struct {
	net.Conn
	link    *link
	reader  *bufio.Reader
	dialed  lease.Instant
	greeted bool
	detach  func() bool
	zxid    uint64 // the last of the connections before
	unread  int    // bytes of the present reply
}

func (*socket) SetReadDeadline(time.Time) error { return nil }

func (s *socket) Read(p []byte) (int, error) {
	if err := s.Conn.SetReadDeadline(time.Now().Add(s.link.patience())); err != nil {
		return 0, err
	}
	if !s.greeted {
		if err := s.peekHandshake(); err != nil {
			return 0, s.link.failed(fmt.Errorf("%s grants no session: %w", s.RemoteAddr(), err))
		}
		s.greeted = true
	} else if s.unread == 0 {
		head, err := s.reader.Peek(replyHead)
		if err != nil {
			return 0, err
		}
		s.link.zxid.take(head)
		s.unread = 4 + int(binary.BigEndian.Uint32(head))
	}
	n, err := s.reader.Read(p[:min(len(p), s.unread)])
	s.unread -= n
	return n, err
}

// peekHandshake reads the start of a ConnectResponse: its length, the protocol version, the timeout in milliseconds, and
// the session's id, which is zero if it has expired.
func (s *socket) peekHandshake() error {
	const shortest, longest = 16, 256
	head, err := s.reader.Peek(4 + shortest)
	if err != nil {
		return err
	}
	length, timeout, id := binary.BigEndian.Uint32(head), int32(binary.BigEndian.Uint32(head[8:])), binary.BigEndian.Uint64(head[12:])
	if length < shortest || length > longest || id != 0 && timeout < int32(lease.Shortest.Milliseconds()) {
		return errors.New("its answer is not ZooKeeper's")
	}
	s.unread = 4 + int(length)
	if id != 0 {
		s.link.presence.greeted(beat{sent: s.dialed, answered: lease.Now()}, time.Duration(timeout)*time.Millisecond)
	}
	return nil
}

func (s *socket) Close() error {
	s.detach()
	return s.Conn.Close()
}

// Write sends nothing once the link is cut, though the connection is closed a moment later.
func (s *socket) Write(p []byte) (int, error) {
	if s.link.ctx.Err() != nil {
		return 0, net.ErrClosed
	}
	present(s.zxid, p, !s.greeted)
	return s.Conn.Write(p)
}
