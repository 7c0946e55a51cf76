// Package embedded runs a Redis stand-in inside the process, for demos and tests. It listens on loopback, keeps nothing,
// and runs the same scripts as a real server, more slowly. It is no place for locks that matter.
package embedded

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/redlatch/redlatch"
)

// Server is a running embedded server.
type Server struct {
	redis *miniredis.Miniredis
	url   string
}

// Start starts a server on a free loopback port, with a random password to keep the machine's other users out.
func Start() (*Server, error) {
	redis, password := miniredis.NewMiniRedis(), rand.Text()
	redis.ClockTTL(true)
	redis.RequireAuth(password)
	if err := redis.Start(); err != nil {
		return nil, fmt.Errorf("embedded: start the server: %w", err)
	}
	redis.Server().SetPreHook(answerInfo())
	return &Server{redis: redis, url: "redis://:" + password + "@" + redis.Addr()}, nil
}

// URL returns the URL, password included, by which this or another process on the machine opens the server.
func (s *Server) URL() string { return s.url }

// Open returns a new client of the server. Close it before the server.
func (s *Server) Open(ctx context.Context, config redlatch.Config) (*redlatch.Client, error) {
	return redlatch.Open(ctx, s.url, config)
}

// Close stops the server and drops its data. It may be called again.
func (s *Server) Close() { s.redis.Close() }

// answerInfo answers with the INFO sections that the scripts read. No server before this one had its URL, so no holder can have
// been forgotten. An uptime beyond any lease says so for every prefix at once, as DeclareFresh does for one.
func answerInfo() server.Hook {
	id := hex.EncodeToString([]byte(rand.Text()))
	info := map[string]string{
		"server":       "redis_version:7.0.0\r\nrun_id:" + id + "\r\nuptime_in_seconds:1000000\r\n",
		"replication":  "role:master\r\nmaster_replid:" + id + "\r\nmaster_replid2:0000000000000000\r\n",
		"commandstats": "",
		"stats":        "evicted_keys:0\r\n",
	}
	return func(peer *server.Peer, command string, args ...string) bool {
		if command != "INFO" || len(args) != 1 {
			return false
		}
		section, ok := info[strings.ToLower(args[0])]
		if ok {
			peer.WriteBulk(section)
		}
		return ok
	}
}
