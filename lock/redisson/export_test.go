package redisson

import (
	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/lockstore"
)

const (
	PollInterval = pollInterval
	StandBack    = standBack
)

// StartStore returns a store with no engine, and so with no timer that could pass for a push.
func StartStore(client *redlatch.Client, fenced bool) lockstore.Store {
	s := newStore((*core.Client)(client), newWatcher((*core.Client)(client)), fenced)
	s.Start()
	return s
}

// Remembered counts what a store keeps for single names and claims.
func Remembered(of lockstore.Store) int {
	s := of.(*store)
	s.watcher.mu.Lock()
	count := len(s.watcher.channels)
	s.watcher.mu.Unlock()
	s.courtesy.mu.Lock()
	count += len(s.courtesy.turns)
	s.courtesy.mu.Unlock()
	s.strays.mu.Lock()
	defer s.strays.mu.Unlock()
	return count + len(s.strays.claims)
}
