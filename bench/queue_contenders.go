package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/queue"
)

// The recipe's consumers read this many jobs at a time, and acknowledge them together.
const recipeConsumers, recipeCount = 4, queueGoroutines / 4

// errand is a job's payload.
type errand struct {
	Sender  int
	To      string
	Subject string
}

// workQueue is a queue of errands. work returns when ctx ends.
type workQueue struct {
	enqueue    func(ctx context.Context, id string, e errand) error
	work       func(ctx context.Context, handle func(errand))
	unfinished func(ctx context.Context) (int64, error)
}

func queueSetups() []setup[workQueue] {
	return []setup[workQueue]{
		{"redlatch", true, redlatchQueue},
		{"go-redis recipe", false, recipeQueue(plain)},
		{"go-redis recipe, auto-pipelined", false, recipeQueue(autoPipelined)},
	}
}

func redlatchQueue(h *harness, addr string) workQueue {
	q, err := queue.New[errand](newRedlatch(h, addr), "errands", queue.Config{Concurrency: queueGoroutines})
	h.check(err)
	return workQueue{
		enqueue: func(ctx context.Context, id string, e errand) error {
			added, err := q.Enqueue(ctx, id, e)
			if err == nil && !added {
				return wrong("the new id %s is a duplicate", id)
			}
			return err
		},
		work: func(ctx context.Context, handle func(errand)) {
			_ = q.Work(ctx, func(_ context.Context, job queue.Job[errand]) error {
				handle(job.Payload)
				return nil
			})
		},
		unfinished: func(ctx context.Context) (int64, error) {
			stats, err := q.Stats(ctx)
			return stats.Waiting + stats.Running + stats.Delayed + stats.Dead, err
		},
	}
}

// recipeQueue is XADD, XREADGROUP and XACK. It has no dedupe, retries, takeover or trimming, and so has less to do.
func recipeQueue(dial dialer) func(*harness, string) workQueue {
	const stream, group = "errands", "workers"
	return func(h *harness, addr string) workQueue {
		rdb, blocking := dial(h, addr), plain(h, addr) // a blocked read must not hold up a pipeline, or drain the producers' pool
		h.check(rdb.XGroupCreateMkStream(context.Background(), stream, group, "0").Err())
		consume := func(ctx context.Context, consumer string, handle func(errand)) {
			read := redis.XReadGroupArgs{Group: group, Consumer: consumer, Streams: []string{stream, ">"}, Count: recipeCount, Block: 50 * time.Millisecond}
			for ctx.Err() == nil {
				for _, found := range blocking.XReadGroup(ctx, &read).Val() {
					var done []string
					for _, m := range found.Messages {
						var e errand
						if text, _ := m.Values["payload"].(string); json.Unmarshal([]byte(text), &e) == nil {
							handle(e)
							done = append(done, m.ID)
						}
					}
					blocking.XAck(ctx, stream, group, done...) // a failure shows as unfinished jobs
				}
			}
		}
		return workQueue{
			enqueue: func(ctx context.Context, id string, e errand) error {
				payload, err := json.Marshal(e)
				return errors.Join(err, rdb.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []any{"id", id, "payload", payload}}).Err())
			},
			work: func(ctx context.Context, handle func(errand)) {
				var consumers sync.WaitGroup
				for i := range recipeConsumers {
					consumers.Go(func() { consume(ctx, fmt.Sprint("consumer", i), handle) })
				}
				consumers.Wait()
			},
			unfinished: func(ctx context.Context) (int64, error) {
				groups, err := blocking.XInfoGroups(ctx, stream).Result()
				if err != nil {
					return 0, err
				}
				return groups[0].Lag + groups[0].Pending, nil
			},
		}
	}
}
