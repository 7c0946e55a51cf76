package lock

import "sync"

// letter tells a goroutine how an acquire, an amendment or a release went for one seat.
type letter struct {
	server uint8 // the seat's index
	err    error
}

// address is where the letters for a seat go.
type address struct {
	box    mailbox
	server uint8
}

// mailbox has room for every letter that it is promised, so that the engine never blocks.
type mailbox chan letter

var mailboxes = sync.Pool{New: func() any { return make(mailbox, 1) }}

func newMailbox(letters int) mailbox {
	if letters > 1 {
		return make(mailbox, letters)
	}
	box, _ := mailboxes.Get().(mailbox)
	return box
}

// done recycles a mailbox whose letters have all been read.
func (m mailbox) done() {
	if cap(m) == 1 {
		mailboxes.Put(m)
	}
}

type post struct {
	to mailbox
	letter
}

var postbags = sync.Pool{New: func() any { return new([]post) }}

// mutex is the engine's. Letters are delivered only once it is unlocked, because the first thing that their readers would do
// is ask for it.
type mutex struct {
	inner sync.Mutex
	bag   *[]post
}

func (m *mutex) Lock() { m.inner.Lock() }

func (m *mutex) tell(to address, err error) {
	if m.bag == nil {
		m.bag, _ = postbags.Get().(*[]post)
	}
	*m.bag = append(*m.bag, post{to.box, letter{to.server, err}})
}

func (m *mutex) Unlock() {
	bag := m.bag
	m.bag = nil
	m.inner.Unlock()
	if bag == nil {
		return
	}
	for _, p := range *bag {
		p.to <- p.letter
	}
	clear(*bag)
	*bag = (*bag)[:0]
	postbags.Put(bag)
}
