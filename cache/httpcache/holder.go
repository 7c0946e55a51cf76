package httpcache

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
)

// steward decides what a holder does.
type steward interface {
	// holds is told the final status once, and says whether to hold the response back.
	holds(status int) bool
	// leaving is called once, before anything final goes to the client. It returns true if it has answered the client
	// itself; the body is then dropped.
	leaving() (answered bool)
}

// holder is a ResponseWriter that can hold a response back. It lets go when the body passes the limit, or the handler flushes
// or hijacks. The handler writes to the real header map, so it sees what outer middleware has put there.
type holder struct {
	http.ResponseWriter
	steward steward
	limit   int64

	status   int         // 0 until the handler has given one
	header   http.Header // as it was then, if the response is held
	declared int64       // its Content-Length, or -1
	body     []byte
	size     int64 // of all that was written, held or not

	released, dropping bool
	streamed           bool // the handler has flushed or hijacked
	failed             bool // it has given an error status after the first, too late for the client
	refused            bool // one of its writes has been refused, since the body is dropped
}

func (h *holder) WriteHeader(status int) {
	h.failed = h.failed || h.status != 0 && status >= http.StatusBadRequest
	switch {
	case h.released, h.status == 0 && status/100 == 1 && status != http.StatusSwitchingProtocols:
		h.ResponseWriter.WriteHeader(status)
	case h.status == 0:
		h.status, h.declared = status, -1
		if n, err := strconv.ParseUint(firstLine(h.Header(), "Content-Length"), 10, 63); err == nil {
			h.declared = int64(n)
		}
		if h.steward.holds(status) && h.declared <= h.limit && len(lines(h.Header(), "Trailer")) == 0 {
			h.header = h.Header().Clone()
		} else {
			_ = h.release() // there is no body yet
		}
	}
}

// begin gives the response the status that net/http would, if it has none.
func (h *holder) begin() {
	if h.status == 0 && !h.released {
		h.WriteHeader(http.StatusOK)
	}
}

func (h *holder) Write(p []byte) (int, error) {
	h.begin()
	if !h.released && len(p) > 0 && (h.status == http.StatusNoContent || h.status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	h.size += int64(len(p))
	if !h.released && h.size <= h.limit && (h.declared < 0 || h.size <= h.declared) {
		h.body = append(h.body, p...)
		return len(p), nil
	}
	if err := h.release(); err != nil {
		return 0, err
	}
	if h.dropping {
		return h.drop(p)
	}
	return h.ResponseWriter.Write(p)
}

// drop lets a handler finish a short body that nobody needs. It stops a long one, as net/http stops a body after a 304.
func (h *holder) drop(p []byte) (int, error) {
	if !h.streamed && max(h.size, h.declared) <= h.limit {
		return len(p), nil
	}
	if !h.refused {
		h.refused = true
		_ = http.NewResponseController(h.ResponseWriter).Flush() // the handler may ignore the error and go on
	}
	return 0, http.ErrBodyNotAllowed
}

// ReadFrom keeps sendfile working for a response that is not held.
func (h *holder) ReadFrom(source io.Reader) (int64, error) {
	if !h.released || h.dropping {
		return io.Copy(struct{ io.Writer }{h}, source)
	}
	n, err := io.Copy(h.ResponseWriter, source)
	h.size += n
	return n, err
}

func (h *holder) Flush() { _ = h.FlushError() }

func (h *holder) FlushError() error {
	h.begin()
	h.streamed = true
	if err := h.release(); err != nil {
		return err
	}
	return http.NewResponseController(h.ResponseWriter).Flush()
}

func (h *holder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	h.streamed = true
	if err := h.release(); err != nil {
		return nil, nil, err
	}
	return http.NewResponseController(h.ResponseWriter).Hijack()
}

// Unwrap is for http.ResponseController.
func (h *holder) Unwrap() http.ResponseWriter { return h.ResponseWriter }

// release sends on what is held, and from then on all that follows.
func (h *holder) release() error {
	if h.released {
		return nil
	}
	h.restoreHeader()
	body := h.body
	h.released, h.body = true, nil
	if h.dropping = h.steward.leaving(); h.dropping || h.status == 0 {
		return nil
	}
	h.ResponseWriter.WriteHeader(h.status)
	if len(body) == 0 {
		return nil
	}
	_, err := h.ResponseWriter.Write(body)
	return err
}

// restoreHeader undoes changes made after WriteHeader, which net/http would have ignored.
func (h *holder) restoreHeader() {
	if h.header != nil {
		maps.DeleteFunc(h.Header(), func(name string, _ []string) bool { return !isTrailer(name) })
		maps.Copy(h.Header(), h.header)
		h.header = nil
	}
}

// whole reports whether a handler that has returned wrote all of a body that fits the limit, and no more than a body.
func (h *holder) whole() bool {
	for name := range h.Header() {
		if isTrailer(name) {
			return false
		}
	}
	return !h.streamed && !h.failed && h.size <= h.limit && (h.declared < 0 || h.size == h.declared)
}
