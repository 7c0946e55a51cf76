package zookeeper

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch"
)

// outage is a failure that may pass by itself. It wraps no network error, whose time-outs would pass for the caller's own.
type outage string

func (o outage) Error() string { return "zookeeper: ZooKeeper is unavailable: " + string(o) }

func (outage) Is(target error) bool { return target == redlatch.ErrUnavailable }

// refusal is a failure that asking again does not cure.
type refusal string

func (r refusal) Error() string { return "zookeeper: " + string(r) }

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

const (
	errExpired = outage("the session has expired")
	errSilent  = outage("it has lately been too slow to keep a lease")

	errDenied = refusal("ZooKeeper denies access; check Config.User and Config.Password, and the ACL of Config.Root and the node above it")
	errQuota  = refusal("the quota of Config.Root is used up; raise it")
	errFull   = refusal("this client holds or waits for as many locks as one session safely can; release some, or use more clients")
)

// quotaExceeded is the driver's text for a code that it has no name for.
const quotaExceeded = "unknown error: -125"

// explain turns an error of the driver into an outage or a refusal.
func (s *session) explain(err error) error {
	_, refused := errors.AsType[refusal](err)
	switch {
	case err == nil, refused, errors.Is(err, redlatch.ErrUnavailable):
		return err
	case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrAuthFailed):
		return errDenied
	case err.Error() == quotaExceeded:
		return errQuota
	case errors.Is(err, zk.ErrInvalidACL), errors.Is(err, zk.ErrBadArguments), errors.Is(err, zk.ErrNoChildrenForEphemerals):
		return refusef("ZooKeeper refuses a node under %s: %v", s.Root, err)
	case errors.Is(err, zk.ErrNoServer):
		return outage("no server answers: " + s.link.lastFailure().Error())
	}
	return outage(err.Error())
}

// unless returns err, or nil if it is one of the harmless ones.
func unless(err error, harmless ...error) error {
	for _, target := range harmless {
		if errors.Is(err, target) {
			return nil
		}
	}
	return err
}
