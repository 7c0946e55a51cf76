package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/queue"
	"github.com/redlatch/redlatch/stock"
)

const feedLength = 8

// feed is the latest events. The queue gives each event to one instance and all must show it, so they are kept in Redis, in a
// sorted set by time. There it does no harm that an event comes twice or late.
type feed struct {
	redis redis.UniversalClient
	key   string
}

type feedItem struct {
	ID       string      `json:"id"`
	Buyer    string      `json:"buyer"`
	Quantity int64       `json:"quantity"`
	State    stock.State `json:"state"`
	At       time.Time   `json:"at,omitzero"` // stored as the score, since a repeat of the event may have another
}

// add is the queue's handler.
func (f feed) add(ctx context.Context, job queue.Job[stock.Event]) error {
	event := job.Payload
	member, err := json.Marshal(feedItem{ID: job.ID, Buyer: event.Buyer, Quantity: event.Quantity, State: event.State})
	if err != nil {
		return queue.Permanent(err)
	}
	_, err = f.redis.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.ZAddNX(ctx, f.key, redis.Z{Score: float64(event.At.UnixMicro()), Member: member})
		tx.ZRemRangeByRank(ctx, f.key, 0, -feedLength-1)
		return nil
	})
	return err
}

// recent returns the newest event first.
func (f feed) recent(ctx context.Context) ([]feedItem, error) {
	members, err := f.redis.ZRevRangeWithScores(ctx, f.key, 0, -1).Result()
	items := make([]feedItem, len(members))
	for i, member := range members {
		if err := json.Unmarshal([]byte(member.Member.(string)), &items[i]); err != nil {
			return nil, err
		}
		items[i].At = time.UnixMicro(int64(member.Score)).UTC()
	}
	return items, err
}
