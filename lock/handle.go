package lock

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

const handleFormat = 1

// handle is what Export returns, as JSON in unpadded base64url.
type handle struct {
	Format int          `json:"format"`
	Locks  []handleLock `json:"locks"`
}

type handleLock struct {
	Name    []byte `json:"name"`
	ID      string `json:"id"`
	Weight  int64  `json:"weight,omitempty"`
	Permits int64  `json:"permits,omitempty"`
}

var (
	claimID      = regexp.MustCompile(`^[0-9a-f]{24}$`)
	errNotHandle = errors.New("lock: this is not a handle that Export returned, or it was cut short")
)

// Export ends the hold without releasing it, and returns a handle, safe in a URL or a command line, with which another process
// can take it up: see [Locker.Import]. Nobody renews the lock meanwhile, so it lapses a lease from now.
//
// After an error the hold is as it was. Read holds, holds with AtMost, and those that share a lock by re-entry cannot be exported.
func (h *Hold) Export(ctx context.Context) (string, error) {
	l := h.locker
	if err := l.can.need(l.can.single, "Export"); err != nil {
		return "", err
	}
	exported := handle{Format: handleFormat}
	for i := range h.stakes {
		s := &h.stakes[i]
		if s.share.Read || l.config.AtMost != 0 {
			return "", fmt.Errorf("lock: a read hold, or one with AtMost, cannot be exported: %w", errors.ErrUnsupported)
		}
		exported.Locks = append(exported.Locks, handleLock{[]byte(s.name), s.root().seats[0].id(), s.share.Weight, s.share.Permits})
	}
	text, err := json.Marshal(exported)
	if err != nil {
		return "", err
	}

	rounds := make([]round, len(h.stakes))
	for i := range rounds {
		rounds[i] = h.stakes[i].root().amend(amendment{})
	}
	if err := l.confirmAll(ctx, rounds); err != nil {
		return "", cmp.Or(h.over(), err)
	}
	if err := h.retire(); err != nil {
		return "", err
	}
	for i := range h.stakes {
		h.stakes[i].seats[0].leave(handingOver, nil)
	}
	return base64.RawURLEncoding.EncodeToString(text), nil
}

// Import takes up a hold that [Hold.Export] gave away, with l's Config and a higher token. It works once: for a handle that has
// been imported or has lapsed, it returns [ErrLost].
func (l *Locker) Import(ctx context.Context, exported string) (*Hold, error) {
	if err := l.can.need(l.can.single, "Import"); err != nil {
		return nil, err
	}
	var h handle
	text, err := base64.RawURLEncoding.DecodeString(exported)
	if err != nil || json.Unmarshal(text, &h) != nil {
		return nil, errNotHandle
	}
	if h.Format > handleFormat {
		return nil, fmt.Errorf("lock: the handle has format %d; upgrade Redlatch", h.Format)
	}
	if h.Format != handleFormat || len(h.Locks) == 0 || len(h.Locks) > MaxNames || slices.ContainsFunc(h.Locks, handleLock.malformed) {
		return nil, errNotHandle
	}
	wants := make([]want, len(h.Locks))
	for i, lock := range h.Locks {
		wants[i] = want{string(lock.Name), &kind{Share{Weight: lock.Weight, Permits: lock.Permits}, importing + intent(lock.ID)}}
	}
	return l.acquire(ctx, trying, sortedOnce(wants)...)
}

func (l handleLock) malformed() bool {
	return !claimID.MatchString(l.ID) || l.Weight < min(l.Permits, 1) || l.Weight > l.Permits || l.Permits < 0 || l.Permits > MaxPermits
}
