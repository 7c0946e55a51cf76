package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
)

var fewCallers = locking{clients: 1, goroutines: 4}

// only keeps the contenders that run in the JVM, or the others.
func only(jit bool, workloads []workload) []workload {
	for i, w := range workloads {
		workloads[i].contenders = slices.DeleteFunc(w.contenders, func(c contender) bool { return c.jit != jit })
	}
	return workloads
}

func TestEveryKindDoesItsWork(t *testing.T) {
	wantWorkDone(t, 1, only(false, kindWorkloads(nil, fewCallers, fewRivals)))
}

func TestEveryQuorumDoesItsWork(t *testing.T) {
	pair := locking{clients: 2, goroutines: 1, names: 1, held: rivalry.held} // redsync sleeps long between tries
	wantWorkDone(t, quorumServers, quorumWorkloads(fewCallers, fewCallers, fewCallers, pair)[2:])
}

func TestALockThatLetsTooManyInIsCaught(t *testing.T) {
	noLock := func(step) section {
		return func(_ context.Context, work func()) error {
			work()
			return nil
		}
	}
	for name, c := range map[string]struct {
		crowd  locking
		inside int32
		want   error
	}{
		"a second writer":       {locking{}, 1, errWrong},
		"a writer and a reader": {locking{sharers: 8}, 1, errWrong},
		"a permit too many":     {locking{sharers: 4, sharedTenths: 10}, 4, errWrong},
		"the last permit":       {locking{sharers: 4, sharedTenths: 10}, 3, nil},
	} {
		c.crowd.names = 1
		inside := make([]atomic.Int32, 1)
		inside[0].Store(c.inside)
		if err := c.crowd.operation(noLock, c.crowd.steps(0, 0), inside)(t.Context(), 0); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheMixHasAWriteInTen(t *testing.T) {
	writes := 0
	for caller := range 10 {
		for _, s := range (locking{sharedTenths: 9}).steps(caller, 0) {
			if !s.shared {
				writes++
			}
		}
	}
	if writes != stepsEach {
		t.Errorf("%d of %d steps write", writes, 10*stepsEach)
	}
}
