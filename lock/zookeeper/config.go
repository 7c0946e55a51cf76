package zookeeper

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// The values that a zero Config stands for.
const (
	DefaultRoot           = "/redlatch"
	DefaultSessionTimeout = 20 * time.Second
)

const (
	maxRootLength   = 256
	shortestTimeout = time.Second
	longestTimeout  = 24 * time.Hour
)

var (
	rootPattern = regexp.MustCompile(`^(/[\w-][\w.-]*)+$`)
	hostPattern = regexp.MustCompile(`^[\w.:%-]+$`)
)

// Config configures a Client. The zero value is ready to use.
type Config struct {
	// Root is the node under which the locks lie. Clients share their locks if they share a root. It is an absolute path
	// of up to 256 ASCII letters, digits and "_-.", in which no part starts with a dot. The default is "/redlatch".
	Root string

	// SessionTimeout is how long a crashed client blocks others, from 1 s to 24 h. The default is 20 s. ZooKeeper may
	// grant more or less, and a lease can be at most half of what it grants.
	SessionTimeout time.Duration

	// User and Password are credentials of ZooKeeper's digest scheme. With them, nobody else can read or change the nodes
	// that the client makes, so all clients of a root need the same. Without them, anybody can.
	User, Password string

	// Logger gets a warning when a connection or a session is lost, and the driver's messages at debug level.
	// The default is slog.Default().
	Logger *slog.Logger
}

// settings are a validated Config, with the defaults filled in.
type settings struct {
	Config
	servers []string // host:port, shuffled to spread the clients
}

func (c Config) settings(servers []string) (*settings, error) {
	c.Root = cmp.Or(c.Root, DefaultRoot)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, DefaultSessionTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case len(servers) == 0:
		return nil, errors.New("zookeeper: there are no servers; give each as host:port")
	case len(c.Root) > maxRootLength:
		return nil, fmt.Errorf("zookeeper: Config.Root has %d bytes; use at most %d", len(c.Root), maxRootLength)
	case !rootPattern.MatchString(c.Root):
		return nil, fmt.Errorf(`zookeeper: Config.Root is %q; use a path like "/shop/locks", of ASCII letters, digits and "_-."`, c.Root)
	case strings.HasPrefix(c.Root+"/", "/zookeeper/"):
		return nil, errors.New("zookeeper: Config.Root lies in /zookeeper, which is the server's own; use another")
	case c.SessionTimeout < shortestTimeout || c.SessionTimeout > longestTimeout:
		return nil, fmt.Errorf("zookeeper: Config.SessionTimeout is %v; use %v to %v", c.SessionTimeout, shortestTimeout, longestTimeout)
	case (c.User == "") != (c.Password == ""):
		return nil, errors.New("zookeeper: only one of Config.User and Config.Password is set; set both or neither")
	case strings.Contains(c.User, ":"):
		return nil, errors.New("zookeeper: Config.User has a colon, which ZooKeeper reads as its end; leave it out")
	}

	s := &settings{Config: c, servers: zk.FormatServers(servers)}
	for i, server := range s.servers {
		host, port, err := net.SplitHostPort(server)
		if number, _ := strconv.ParseUint(port, 10, 32); err != nil || !hostPattern.MatchString(host) || number < 1 || number > 65535 {
			// It is not quoted, since it may be a URL with a password.
			return nil, fmt.Errorf("zookeeper: servers[%d] is neither a host nor host:port; give one server in each, and a path in Config.Root", i)
		}
	}
	rand.Shuffle(len(s.servers), func(i, j int) { s.servers[i], s.servers[j] = s.servers[j], s.servers[i] })
	return s, nil
}

// acl is that of every node that the client makes.
func (s *settings) acl() []zk.ACL {
	if s.User == "" {
		return zk.WorldACL(zk.PermAll)
	}
	return zk.DigestACL(zk.PermAll, s.User, s.Password)
}
