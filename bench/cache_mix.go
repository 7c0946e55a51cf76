package main

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
)

const (
	mixClients, mixGoroutines = 4, 16 // goroutines for each client
	mixRows, mixSkew          = 4096, 1.1
	// mixSteps is the length of the sequence that a goroutine repeats. It is drawn beforehand, as a draw costs as much as a hit.
	mixSteps = 8192

	staleReads, databaseLoads = "Stale reads", "Loads"
)

func mixWorkload() workload {
	return workload{name: "Zipf mix with 1% writes, 4 clients × 16 goroutines", length: shortRound, contenders: enter(fillSetups[user](withLocal), prepareMix)}
}

// mix is clients that read and write the same rows.
type mix struct {
	*database[user]
	// invalidated has, for each row, the highest version after whose write an invalidation has returned.
	invalidated [mixRows]atomic.Int64
	stale       atomic.Int64
}

func prepareMix(ctx context.Context, on stage, who cacheSetup[user]) (trial, error) {
	m, clients := &mix{database: newDatabase(users, mixRows)}, make([]cacheClient[user], mixClients)
	if err := m.fillRedis(ctx, on, who); err != nil {
		return trial{}, err
	}
	for i := range clients {
		clients[i] = who.connect(on.harness, on.addr)(m.load)
	}
	return trial{
		goroutines: mixClients * mixGoroutines,
		operation: func(goroutine, pass int) operation {
			return m.operation(clients[goroutine%mixClients], goroutine, pass)
		},
		events: map[string]*atomic.Int64{staleReads: &m.stale, databaseLoads: &m.loads},
		verify: func(_ context.Context, s sample) error {
			if who.ours && s.events[staleReads] > 0 {
				return wrong("%d reads were stale", s.events[staleReads])
			}
			return nil
		},
	}, m.readAll(ctx, clients...)
}

func (m *mix) operation(c cacheClient[user], goroutine, pass int) operation {
	random := rand.New(rand.NewPCG(uint64(goroutine), uint64(pass)))
	zipf, ids, firstWrite := rand.NewZipf(random, mixSkew, 1, mixRows-1), make([]uint16, mixSteps), random.IntN(100)
	for i := range ids {
		ids[i] = uint16(zipf.Uint64())
	}
	return func(ctx context.Context, i int) error {
		id := int(ids[i%mixSteps])
		if i%100 == firstWrite {
			return m.write(ctx, c, id)
		}
		return m.read(ctx, c, id)
	}
}

func (m *mix) write(ctx context.Context, c cacheClient[user], id int) error {
	version := m.versions[id].Add(1)
	if err := c.invalidate(ctx, m.keys[id]); err != nil {
		return err
	}
	for {
		if highest := m.invalidated[id].Load(); highest >= version || m.invalidated[id].CompareAndSwap(highest, version) {
			return nil
		}
	}
}

func (m *mix) read(ctx context.Context, c cacheClient[user], id int) error {
	oldestAllowed := m.invalidated[id].Load()
	value, err := c.get(ctx, m.keys[id])
	if err != nil {
		return err
	}
	if int64(value.Version) < oldestAllowed {
		m.stale.Add(1)
	}
	return m.check(value, id)
}
