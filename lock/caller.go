package lock

import "sync"

// caller is a goroutine that waits for the engine to tell it how an acquire or a release went.
type caller struct {
	told chan error
	err  error   // on its way
	next *caller // in the mutex's list
}

var callers = sync.Pool{New: func() any { return &caller{told: make(chan error, 1)} }}

func newCaller() *caller {
	c, _ := callers.Get().(*caller)
	return c
}

// done recycles a caller that has received what it was told.
func (c *caller) done() { callers.Put(c) }

// mutex is the engine's. Callers that are told something wake only once it is unlocked, because the first thing that they
// would do is ask for it.
type mutex struct {
	inner       sync.Mutex
	first, last *caller
}

func (m *mutex) Lock() { m.inner.Lock() }

func (m *mutex) tell(c *caller, err error) {
	c.err = err
	if m.last != nil {
		m.last.next = c
	} else {
		m.first = c
	}
	m.last = c
}

func (m *mutex) Unlock() {
	c := m.first
	m.first, m.last = nil, nil
	m.inner.Unlock()
	for c != nil {
		next, err := c.next, c.err
		c.next, c.err = nil, nil
		c.told <- err
		c = next
	}
}
