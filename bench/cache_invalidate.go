package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/internal/redistest"
)

const maxStaleness = time.Second

func invalidateWorkloads() (workloads []workload) {
	for _, members := range []int{1, 10, 100} {
		for _, callers := range []int{1, 64} {
			work := invalidating{members: members, callers: callers}
			lagging := invalidating{members: members, callers: callers, mayLag: true}
			workloads = append(workloads, workload{
				name: fmt.Sprintf("Invalidate, %s, %s", counted(members, "member"), counted(callers, "caller")), length: shortRound,
				contenders: append(
					enter([]cacheSetup[user]{redlatchCache("redlatch", cache.Config[user]{})}, work.prepare),
					enter([]cacheSetup[user]{redlatchCache("redlatch, MaxStaleness", cache.Config[user]{MaxStaleness: maxStaleness})}, lagging.prepare)...),
			})
		}
	}
	return workloads
}

// invalidating is callers in one client, which is no member, and members that are a client each.
type invalidating struct {
	members, callers int
	mayLag           bool // the members need not have followed when Invalidate returns
}

func (v invalidating) prepare(ctx context.Context, on stage, member cacheSetup[user]) (trial, error) {
	db, members := newDatabase(users, 1), make([]cacheClient[user], v.members)
	for i := range members {
		members[i] = member.connect(on.harness, on.addr)(db.load)
	}
	writer := newCache(on.harness, on.addr, cache.Config[user]{DisableLocal: true})
	return trial{
		goroutines: v.callers,
		operation: func(goroutine, pass int) operation {
			return func(ctx context.Context, i int) error {
				return writer.Invalidate(ctx, keyOf(newID(goroutine, pass, i)))
			}
		},
		// To cache each key first would time the fills. So one row that every member holds stands for all.
		verify: func(ctx context.Context, _ sample) error {
			db.versions[0].Add(1)
			if err := writer.Invalidate(ctx, db.keys[0]); err != nil {
				return err
			}
			if v.mayLag {
				redistest.Eventually(on, "the members follow", func() bool { return db.readAll(ctx, members...) == nil })
			}
			return db.readAll(ctx, members...)
		},
	}, db.readAll(ctx, members...)
}
