package redistest

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"time"
)

// Proxy forwards TCP connections to a server, with faults on demand. It ends with the test.
type Proxy struct {
	Addr string

	goroutines sync.WaitGroup
	closed     chan struct{}

	mu     sync.Mutex // guards the rest, and each link's fault
	target string
	links  map[*link]bool
	delay  time.Duration
	cut    bool
	healed chan struct{} // not nil during a black hole
	muted  bool
	faults []*Fault
}

// link is a client's connection and the one made for it to the server.
type link struct {
	client, server net.Conn
	fault          *Fault // waits for the next reply
}

// NewProxy starts a proxy to the server at target.
func NewProxy(t T, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("start a proxy: %v", err)
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, links: map[*link]bool{}, closed: make(chan struct{})}
	p.goroutines.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.goroutines.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		close(p.closed)
		p.Cut()
		p.goroutines.Wait()
	})
	return p
}

// URL returns the proxy's redis:// URL.
func (p *Proxy) URL() string { return "redis://" + p.Addr }

// Delay holds every request back for d, which adds d to the round trip.
func (p *Proxy) Delay(d time.Duration) { p.set(func() { p.delay = d }) }

// Cut closes every connection, and new ones as they come, until Heal.
func (p *Proxy) Cut() {
	p.set(func() {
		p.cut = true
		for l := range p.links {
			l.close()
		}
	})
}

// BlackHole keeps connections open but lets nothing through until Heal. Then what was sent arrives late, as with TCP.
func (p *Proxy) BlackHole() { p.set(func() { p.healed = make(chan struct{}) }) }

// MuteMessages drops pub/sub messages until Heal.
func (p *Proxy) MuteMessages() { p.set(func() { p.muted = true }) }

// Heal ends Delay, Cut, BlackHole and MuteMessages.
func (p *Proxy) Heal() {
	p.set(func() {
		if p.healed != nil {
			close(p.healed)
		}
		p.delay, p.cut, p.healed, p.muted = 0, false, nil, false
	})
}

// Redirect closes every connection and sends new ones to another server, as a failover behind one address does.
func (p *Proxy) Redirect(target string) {
	p.Cut()
	p.set(func() { p.target, p.cut = target, false })
}

func (p *Proxy) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	var target string
	p.set(func() { target = p.target })
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l := &link{client: client, server: server}
	p.set(func() {
		if p.links[l] = true; p.cut || target != p.target {
			l.close()
		}
	})
	defer p.set(func() { delete(p.links, l) })

	var both sync.WaitGroup
	both.Go(func() { p.pump(l, client, server, p.onRequest) })
	p.pump(l, server, client, p.onReply)
	both.Wait()
}

type chunk struct {
	data []byte
	read time.Time
}

// pump copies one direction. Reading runs ahead of writing, so that a delay does not limit throughput.
// inspect returns whether to pass a chunk on.
func (p *Proxy) pump(l *link, from, to net.Conn, inspect func(*link, chunk) bool) {
	chunks := make(chan chunk, 1024)
	p.goroutines.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now()}
		}
	})
	defer l.close()
	for c := range chunks {
		var healed chan struct{}
		if p.set(func() { healed = p.healed }); healed != nil {
			p.await(healed)
		}
		if inspect(l, c) {
			_, _ = to.Write(c.data) // the other pump sees a closed connection
		}
	}
}

func (p *Proxy) await(event <-chan struct{}) {
	select {
	case <-event:
	case <-p.closed:
	}
}

func (p *Proxy) onRequest(l *link, c chunk) bool {
	var fault *Fault
	var delay time.Duration
	p.set(func() {
		delay = p.delay
		if i := slices.IndexFunc(p.faults, func(f *Fault) bool { return f.match.Match(c.data) }); i >= 0 {
			fault = p.faults[i]
			p.faults = slices.Delete(p.faults, i, i+1)
			if fault.action == DropReply || fault.action == HoldReply {
				l.fault, fault = fault, nil
			}
		}
	})
	sleepUntil(c.read.Add(delay))
	return fault == nil || p.strike(l, fault)
}

func (p *Proxy) onReply(l *link, c chunk) bool {
	var fault *Fault
	var muted bool
	p.set(func() {
		muted = p.muted
		if !bytes.HasPrefix(c.data, []byte("-NOSCRIPT")) { // the reply that counts follows the EVAL
			fault, l.fault = l.fault, nil
		}
	})
	if muted && bytes.Contains(c.data, []byte("$7\r\nmessage\r\n")) {
		return false
	}
	return fault == nil || p.strike(l, fault)
}
