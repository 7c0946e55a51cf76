package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// delayer is a proxy that holds every request back for the same time, so that one queue and one alarm serve all
// connections. With a sleeping thread for each, as in redistest.Proxy, a client of many connections would measure the proxy.
type delayer struct {
	delay time.Duration
	queue chan parcel
}

// parcel is bytes on their way to a server. One without any closes the connection.
type parcel struct {
	to   net.Conn
	data []byte
	due  time.Time
}

// newDelayer returns a proxy that lasts as long as the process.
func newDelayer(h *harness, delay time.Duration) delayer {
	d, sleep := delayer{delay, make(chan parcel, 1<<14)}, newSleeper(h)
	go func() {
		for p := range d.queue {
			if left := time.Until(p.due); left > 0 {
				sleep(left)
			}
			if _, err := p.to.Write(p.data); err != nil || p.data == nil {
				_ = p.to.Close()
			}
		}
	}()
	return d
}

// listen returns an address that leads to target.
func (d delayer) listen(h *harness, target string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.check(err)
	h.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go d.serve(client, target)
		}
	}()
	return listener.Addr().String()
}

func (d delayer) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		buffer := make([]byte, 64<<10)
		for n, err := client.Read(buffer); err == nil; n, err = client.Read(buffer) {
			d.queue <- parcel{server, bytes.Clone(buffer[:n]), time.Now().Add(d.delay)}
		}
		d.queue <- parcel{to: server}
	}()
	_, _ = io.Copy(struct{ io.Writer }{client}, struct{ io.Reader }{server}) // hides splice, which costs more for a short reply
}
