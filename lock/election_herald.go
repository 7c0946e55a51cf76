package lock

import (
	"context"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/script"
)

// announcePatience bounds the sending of a hint. Observers read by themselves after as long.
const announcePatience = time.Second

// announceScript publishes ARGV[2] on the channel ARGV[1], if the user may. A hint that comes twice is harmless.
var announceScript = script.New(`
if allowed('PUBLISH', ARGV[1], '') then redis.pcall('PUBLISH', ARGV[1], ARGV[2]) end
return {}`)

// electionHerald tells observers when one of a client's candidates takes office and leaves it.
type electionHerald struct {
	client *core.Client

	mu        sync.Mutex // orders attending against the end of open
	open      context.Context
	close     context.CancelFunc
	attending sync.WaitGroup
}

func newElectionHerald(client *core.Client) *electionHerald {
	h := &electionHerald{client: client}
	h.open, h.close = context.WithCancel(context.Background())
	return h
}

// attend announces a leader now, and again when its hold ends or the client closes.
func (h *electionHerald) attend(topic string, hold *Hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() != nil {
		return
	}
	h.attending.Go(func() {
		h.announce(topic)
		select {
		case <-hold.Context().Done():
		case <-h.open.Done():
		}
		h.announce(topic)
	})
}

func (h *electionHerald) announce(topic string) {
	ctx, cancel := context.WithTimeout(context.Background(), announcePatience)
	defer cancel()
	_ = h.client.Run(ctx, announceScript.Call(nil, 2).Text(h.client.Settings().Keys.Changes()).Text(topic)) // only a hint
}

// Drain sends the last hints, while the client can still send.
func (h *electionHerald) Drain() error {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.attending.Wait()
	return nil
}
