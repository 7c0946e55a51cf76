package redlatch

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

type topology string

const (
	standalone topology = ""
	sentinel   topology = "+sentinel"
	cluster    topology = "+cluster"
)

// urlParts splits off the list of hosts, which net/url cannot read.
var urlParts = regexp.MustCompile(`(?s)^(?i:(rediss?)(\+sentinel|\+cluster)?|(unix))://([^/?#]*@)?([^/?#]*)(.*)$`)

// target is a parsed URL.
type target struct {
	topology topology
	url      *url.URL // with a scheme that go-redis knows, and the first host
	hosts    []string
}

// parseURL never quotes its input in an error: where a URL is malformed, any part of it may be the password.
func parseURL(raw string) (*target, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(raw))
	if parts == nil {
		return nil, badURL("it must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://")
	}
	scheme, user, hosts, rest := strings.ToLower(parts[1]+parts[3]), parts[4], parts[5], parts[6]
	if strings.Contains(rest, "#") || strings.Contains(rest, "@") && (scheme != "unix" || hosts != "") {
		return nil, badURL("write @ / ? # and % in a password as %40 %2F %3F %23 and %25")
	}
	if (scheme == "unix") != (hosts == "") {
		return nil, badURL("give a host, as in redis://localhost:6379, or a path, as in unix:///run/redis.sock")
	}

	t := &target{topology: topology(strings.ToLower(parts[2]))}
	defaultPort := "6379"
	if t.topology == sentinel {
		defaultPort = "26379"
	}
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse(scheme + "://" + user + host + rest)
		if err != nil || scheme != "unix" && u.Hostname() == "" {
			return nil, badURL("write it as redis://user:password@host:port/database, with special characters in the password %-encoded")
		}
		t.url = cmp.Or(t.url, u)
		t.hosts = append(t.hosts, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)))
	}
	if len(t.hosts) > 1 && t.topology == standalone {
		return nil, badURL("several hosts need redis+sentinel:// or redis+cluster://")
	}
	if _, err := url.ParseQuery(t.url.RawQuery); err != nil {
		return nil, badURL("write its options as ?name=value&name=value, with special characters %-encoded")
	}
	return t, nil
}

func badURL(cure string) error { return errors.New("redlatch: the URL is not valid: " + cure) }

// address says where the target is, without credentials.
func (t *target) address() string {
	if t.url.Scheme == "unix" {
		return t.url.Path
	}
	return strings.Join(t.hosts, ",")
}

func (t *target) newClient() (redis.UniversalClient, error) {
	switch t.topology {
	case sentinel:
		return t.newSentinelClient()
	case cluster:
		return t.newClusterClient()
	default:
		options, err := redis.ParseURL(t.url.String())
		if err != nil {
			return nil, t.badOption(err)
		}
		return redis.NewClient(options), nil
	}
}

func (t *target) newClusterClient() (redis.UniversalClient, error) {
	if database := strings.Trim(t.url.Path, "/"); database != "" && database != "0" {
		return nil, badURL("a Cluster has only database 0; leave the path out")
	}
	options, err := redis.ParseClusterURL(t.url.String())
	if err != nil {
		return nil, t.badOption(err)
	}
	options.Addrs = append(options.Addrs, t.hosts[1:]...)
	if options.TLSConfig != nil && len(t.hosts) > 1 {
		options.TLSConfig.ServerName = "" // each host is checked against its own name
	}
	return redis.NewClusterClient(options), nil
}

func (t *target) newSentinelClient() (redis.UniversalClient, error) {
	primary, database, _ := strings.Cut(strings.TrimPrefix(t.url.Path, "/"), "/")
	if primary == "" {
		return nil, badURL("name the primary, as in redis+sentinel://host:26379/mymaster")
	}
	query := t.url.Query()
	sentinelUser, sentinelPassword := query.Get("sentinel_username"), query.Get("sentinel_password")
	query.Del("sentinel_username")
	query.Del("sentinel_password")
	u := url.URL{Scheme: t.url.Scheme, Host: t.hosts[0], Path: "/" + database, RawQuery: query.Encode()}
	options, err := redis.ParseFailoverURL(u.String())
	if err != nil {
		return nil, t.badOption(err)
	}
	if options.ReplicaOnly || options.RouteByLatency || options.RouteRandomly {
		return nil, badURL("locks live on the primary; leave out replica_only, route_by_latency and route_randomly")
	}
	options.MasterName = primary
	options.SentinelAddrs = append(options.SentinelAddrs, t.hosts[1:]...)
	options.SentinelUsername, options.SentinelPassword = sentinelUser, sentinelPassword
	if t.url.User != nil {
		options.Username = t.url.User.Username()
		options.Password, _ = t.url.User.Password()
	}
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // Sentinels and data servers each have their own name
	}
	return redis.NewFailoverClient(options), nil
}

// badOption passes on what go-redis said about an option, unless that could be the tail of a password with an & in it.
func (t *target) badOption(err error) error {
	if strings.Contains(t.url.RawQuery, "password") {
		return badURL("an option is unknown or wrong; the password goes before the host, and & in a value is written %26")
	}
	return badURL(fmt.Sprintf("%s; see the options of go-redis", strings.TrimPrefix(err.Error(), "redis: ")))
}
