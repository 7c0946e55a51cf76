package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	pollEvery = 100 * time.Millisecond
	// After streamFor a viewer connects anew, so the rate limit also bounds the streams that one address has open.
	streamFor = 30 * time.Second
)

// levels is stock.Levels with the names that the API uses.
type levels struct {
	Free int64 `json:"free"`
	Held int64 `json:"held"`
	Sold int64 `json:"sold"`
}

// snapshot is what every viewer sees. It has no levels while they cannot be read.
type snapshot struct {
	Levels   *levels    `json:"levels"`
	Feed     []feedItem `json:"feed"`
	Controls bool       `json:"controls"`
}

// poll reads Redis once for all of this instance's viewers.
func (s *shop) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	now := snapshot{Controls: s.hasControls()}
	counts, readErr := s.shelf.Levels(ctx, onSale)
	if readErr == nil {
		now.Levels = new(levels(counts))
		now.Feed, readErr = s.feed.recent(ctx)
	}
	data, err := json.Marshal(now)
	s.latest.Store(new(string(data)))
	return cmp.Or(readErr, err)
}

// streamLive sends the latest snapshot whenever it changes, as server-sent events. A slow viewer skips some, and holds up nobody.
func (s *shop) streamLive(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), streamFor)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	stream := http.NewResponseController(w)
	err := stream.SetWriteDeadline(time.Now().Add(streamFor + writeTime))
	w.Header().Set("Content-Type", "text/event-stream")
	for sent := ""; err == nil && ctx.Err() == nil && r.Method != http.MethodHead; sleep(ctx, pollEvery) {
		if latest := s.latest.Load(); latest != nil && *latest != sent {
			sent = *latest
			fmt.Fprintf(w, "data: %s\n\n", sent)
			err = stream.Flush()
		}
	}
}
