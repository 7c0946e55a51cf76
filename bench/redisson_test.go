//go:build allservers

package main

import (
	"errors"
	"testing"
	"time"
)

func TestRedisson(t *testing.T) {
	t.Setenv("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1") // nothing is measured here
	h := &harness{}
	defer h.close()
	java := newJVM(h)

	wantWorkDone(t, 1, only(true, kindWorkloads(java, fewRivals)))

	t.Run("readers taken for writers are caught", func(t *testing.T) {
		servers, addrs := startServers(t, 1)
		crowd := locking{clients: 1, goroutines: 4, names: 1, sharedTenths: 10, held: 100 * time.Millisecond}
		w := workload{length: 3 * crowd.held, contenders: readWriteLock.contenders(java, crowd)[:1]}
		if _, err := w.race(servers, addrs[0], 1); !errors.Is(err, errWrong) {
			t.Errorf("got %v", err)
		}
	})
}
