package zookeeper

import "sync"

// rounds lets one request answer all who asked the same before it was sent. Each key has one in flight at a time.
type rounds[T any] struct {
	mu     sync.Mutex // guards latest, and each round's begun
	latest map[string]*round[T]
}

type round[T any] struct {
	begun bool
	done  chan struct{}
	value T
	err   error
}

// share returns the outcome of a request that began after share was called.
func (rs *rounds[T]) share(key string, request func() (T, error)) (T, error) {
	rs.mu.Lock()
	earlier := rs.latest[key]
	if earlier != nil && !earlier.begun {
		rs.mu.Unlock()
		<-earlier.done
		return earlier.value, earlier.err
	}
	r := &round[T]{done: make(chan struct{})}
	if rs.latest == nil {
		rs.latest = map[string]*round[T]{}
	}
	rs.latest[key] = r
	if earlier != nil {
		rs.mu.Unlock()
		<-earlier.done
		rs.mu.Lock()
	}
	r.begun = true
	rs.mu.Unlock()

	r.value, r.err = request()

	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.latest[key] == r {
		delete(rs.latest, key)
	}
	close(r.done)
	return r.value, r.err
}
