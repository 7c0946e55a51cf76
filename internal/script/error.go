package script

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrUnavailable matches every failure that may pass by itself.
var ErrUnavailable = errors.New("redlatch: Redis is unavailable")

// Error is a failed call, in words that name the cause and the cure. It does not wrap the error of go-redis, whose dial
// time-outs would then pass for the caller's own deadline.
type Error struct {
	// Code is the first word of Redis's error reply, or empty if there was no reply.
	Code string
	// Unsent says that the script certainly did not run.
	Unsent bool

	text      string
	transient bool
}

func (e *Error) Error() string {
	if e.transient {
		return ErrUnavailable.Error() + ": " + e.text
	}
	return "redlatch: " + e.text
}

// Is makes a transient error match ErrUnavailable.
func (e *Error) Is(target error) bool { return e.transient && target == ErrUnavailable }

// Transient reports whether the same call may succeed later.
func Transient(err error) bool { return errors.Is(err, ErrUnavailable) }

// Unsent reports whether err proves that the script did not run.
func Unsent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Unsent
}

// ReplyLost reports whether a connection broke under a call. That says little about the server, so a call that is harmless
// to repeat is worth one more try.
func ReplyLost(err error) bool { return HasCode(err, "") && Transient(err) && !Unsent(err) }

// HasCode reports whether err is an error reply that starts with code.
func HasCode(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// Explain turns an error of go-redis into an *Error, and leaves nil alone.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return explainReply(reply.Error())
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{Unsent: true, text: err.Error() + "; add the server's CA to the system's, or name it in SSL_CERT_FILE"}
	}
	if errors.Is(err, redis.ErrClosed) {
		return &Error{text: "the go-redis client is closed; close the Redlatch client first"}
	}
	op, ok := errors.AsType[*net.OpError](err)
	unsent := ok && op.Op == "dial" || errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted)
	return &Error{Unsent: unsent, transient: true, text: err.Error()}
}

func explainReply(reply string) *Error {
	code, rest, _ := strings.Cut(reply, " ")
	e := &Error{Code: code, text: reply}
	switch {
	case code == "NOAUTH":
		e.Unsent, e.text = true, "Redis wants a password; give it as redis://user:password@host"
	case code == "WRONGPASS", strings.HasPrefix(rest, "AUTH <password> called without"), rest == "invalid password":
		e.Unsent, e.text = true, "Redis refused the user name or password; check both, and that the user is enabled"
	case code == "NOPERM" && strings.Contains(rest, "'select'"):
		e.text += "; allow this user SELECT, or use database 0"
	case code == "NOPERM":
		e.text += "; allow this user scripts, and the keys under the prefix"
	case strings.HasPrefix(rest, "ACL failure in script"), strings.HasPrefix(rest, "The user executing the script"):
		e.text = "this user may not run a command that a script needs; ACL LOG names it, and docs/connecting.md lists what to allow"
	case rest == "DB index is out of range":
		e.text += "; use a database below the server's \"databases\" setting"
	case strings.HasPrefix(strings.ToLower(rest), "unknown command 'sentinel'"):
		e.Unsent, e.text = true, "the server is not a Sentinel; give the Sentinels' addresses, or use a redis:// URL"
	case code == "TOOOLD":
		e.Unsent, e.text = true, "Redis "+rest+" is too old; use Redis 7.0 or later, or Valkey"
	case strings.HasPrefix(rest, "unknown command"):
		// The reply echoes the command's arguments, which in a handshake hold the password.
		e.Unsent, e.text = true, "the server does not run Lua scripts; if it is a Sentinel, use a redis+sentinel:// URL"
	case code == "MOVED", code == "ASK":
		e.transient = true
		e.text += "; a Cluster needs a redis+cluster:// URL or a redis.ClusterClient"
	case code == "READONLY":
		e.transient, e.text = true, "the server is a replica; connect to the primary"
	case code == "LOADING", code == "CLUSTERDOWN", code == "MASTERDOWN", code == "TRYAGAIN", code == "CROSSSLOT",
		code == "BUSY", code == "OOM", strings.HasPrefix(rest, "max number of clients"):
		e.Unsent, e.transient = true, true
	case code == "NOREPLICAS", code == "MISCONF", code == "UNBLOCKED":
		e.transient = true
	}
	return e
}
