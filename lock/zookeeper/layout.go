package zookeeper

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"
)

const (
	// format is the data of the root.
	formatName = "redlatch-locks "
	format     = formatName + "1"

	// longestFolder is the length of a hashed name.
	longestFolder  = 44
	sequenceDigits = 10
	// lastSequence is the highest sequence number in use. It keeps clear of the end of ZooKeeper's 32-bit counter, after
	// which the numbers say nothing of the order.
	lastSequence = 2_000_000_000

	anyVersion = -1
)

// folderOf returns the name of the node under which a lock's queue lies.
func folderOf(name string) string {
	if len(name) <= longestFolder {
		if folder := url.QueryEscape(name); len(folder) <= longestFolder && folder != "." && folder != ".." {
			return folder
		}
	}
	sum := sha256.Sum256([]byte(name))
	return "=" + base64.RawURLEncoding.EncodeToString(sum[:]) // no escaped name has a "="
}

// nodePrefix returns the name of a claim's node, less the sequence number that ZooKeeper appends.
func nodePrefix(id string, shared bool) string {
	if shared {
		return "r_" + id + "_"
	}
	return "w_" + id + "_"
}

// node is an entry of a lock's queue.
type node struct {
	name     string
	shared   bool
	sequence int64
}

// parseNode reads a node's name. One that it does not know counts as a writer at the head of the queue.
func parseNode(name string) node {
	kind, rest, _ := strings.Cut(name, "_")
	_, digits, _ := strings.Cut(rest, "_")
	sequence, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case err != nil || kind != "r" && kind != "w":
		return node{name: name, sequence: -1}
	case sequence < 0: // the counter has overflowed
		sequence = math.MaxInt32
	}
	return node{name: name, shared: kind == "r", sequence: sequence}
}

// blocker returns the nearest node of the queue that is ahead of n and excludes it.
func (n node) blocker(queue []node) (nearest node, found bool) {
	for _, other := range queue {
		if other.sequence < n.sequence && (!other.shared || !n.shared) && (!found || other.sequence > nearest.sequence) {
			nearest, found = other, true
		}
	}
	return nearest, found
}

// prepareRoot creates the root if need be, and checks that this client may use it.
func (s *session) prepareRoot() error {
	if err := s.checkAncestors(); err != nil {
		return err
	}
	data, stat, err := s.conn.Get(s.Root)
	switch {
	case errors.Is(err, zk.ErrNoNode):
		if err := s.createPath(s.Root, []byte(format)); err != nil {
			return err
		}
		return s.prepareRoot()
	case err != nil:
		return err
	case string(data) != format && strings.HasPrefix(string(data), formatName):
		return refusef("%s holds locks of a newer format; upgrade Redlatch, or use another Config.Root", s.Root)
	case string(data) != format && (len(data) > 0 || stat.NumChildren > 0):
		return refusef("%s holds other data; use another Config.Root", s.Root)
	}
	if err := s.checkPrivate(); err != nil || string(data) == format {
		return err
	}
	// An administrator has made it, to give it an ACL or a quota.
	if _, err := s.conn.Set(s.Root, []byte(format), stat.Version); !errors.Is(err, zk.ErrBadVersion) {
		return err
	}
	return s.prepareRoot()
}

// checkAncestors refuses a root inside another, whose clients would take it for a lock's folder and overwrite its data.
func (s *session) checkAncestors() error {
	for above := path.Dir(s.Root); above != "/"; above = path.Dir(above) {
		data, _, err := s.conn.Get(above)
		if err := unless(err, zk.ErrNoNode, zk.ErrNoAuth); err != nil {
			return err
		}
		if strings.HasPrefix(string(data), formatName) {
			return refusef("%s lies in %s, which is the root of other locks; use a Config.Root outside it", s.Root, above)
		}
	}
	return nil
}

func (s *session) createPath(at string, data []byte) error {
	_, err := s.conn.Create(at, data, zk.FlagPersistent, s.acl)
	if errors.Is(err, zk.ErrNoNode) {
		if err := s.createPath(path.Dir(at), nil); err != nil {
			return err
		}
		return s.createPath(at, data)
	}
	return unless(err, zk.ErrNodeExists)
}

// checkPrivate refuses credentials that would protect nothing: whoever may write the root can make a lock's folder first,
// and then remove the holders in it.
func (s *session) checkPrivate() error {
	if s.User == "" {
		return nil
	}
	acl, _, err := s.conn.GetACL(s.Root)
	if slices.ContainsFunc(acl, func(entry zk.ACL) bool { return entry.Scheme == "world" && entry.Perms&^zk.PermRead != 0 }) {
		return refusef("anybody may change %s, so Config.User would protect nothing; restrict its ACL, or use another Config.Root", s.Root)
	}
	return err
}
