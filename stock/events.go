package stock

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/redlatch/redlatch/internal/micros"
	"github.com/redlatch/redlatch/queue"
)

// Event says that an order has become Reserved, Sold, Cancelled, Lapsed or Refunded. A cart has one for each item.
//
// Events may come more than once and in any order; the id of the job is the same each time. After an item is rebuilt, the
// sales and refunds that Redis had lost come again.
type Event struct {
	Order
	// At is when Redis recorded the change, on its clock.
	At time.Time
}

// eventJSON has the ids escaped as in a URL query, because JSON cannot carry every byte.
type eventJSON struct {
	State    State     `json:"state"`
	Item     string    `json:"item"`
	Order    string    `json:"order"`
	Buyer    string    `json:"buyer"`
	Quantity int64     `json:"quantity"`
	Expires  time.Time `json:"expires"`
	At       time.Time `json:"at"`
}

// MarshalJSON escapes the ids as in a URL query, so that any bytes survive.
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(eventJSON{e.State, escape(e.Item), escape(e.Order.Order), escape(e.Buyer), e.Quantity, e.Expires, e.At})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (e *Event) UnmarshalJSON(data []byte) error {
	var j eventJSON
	err := json.Unmarshal(data, &j)
	request := Request{unescape(j.Item), unescape(j.Order), unescape(j.Buyer), j.Quantity}
	*e = Event{Order{Reservation{request, micros.Time(micros.Of(j.Expires))}, j.State}, micros.Time(micros.Of(j.At))}
	return err
}

func (s *Shelf) startRelay(item string) *flight { return s.fly(s.relaying, item, s.relay) }

// relay moves an item's events to the queue. They were written with the changes, and are dropped only once the queue has them.
func (s *Shelf) relay(ctx context.Context, item string) error {
	for {
		lines, err := s.do(ctx, verbEvents, line{item: item})
		if err != nil || lines[0].answer == "" {
			return err
		}
		messages, last := parseEvents(item, lines[0].answer)
		if _, err := s.events.EnqueueAll(ctx, messages); err != nil {
			if ctx.Err() == nil {
				s.client.Settings().Logger.Warn("stock: events could not be queued, and are kept for another try", "item", item, "error", err)
			}
			return err
		}
		if _, err := s.do(ctx, verbDelivered, line{item: item, text: strconv.FormatInt(last, 10)}); err != nil {
			return err
		}
	}
}

// parseEvents reads chunks of events, and returns the clock of the last.
func parseEvents(item, chunks string) (messages []queue.Message[Event], clock int64) {
	for chunk := range strings.SplitSeq(chunks[1:], "\t") {
		stamp, entries, _ := strings.Cut(chunk, "\n")
		numbers(stamp, &clock)
		for entry := range strings.SplitSeq(entries, "\n") {
			field, text, _ := strings.Cut(entry, " ")
			if r, ok := parseRecord(text); ok && r.quantity > 0 {
				id := xxh3.HashString128(escape(item) + " " + entry)
				event := Event{Order{r.reservation(item, unescape(field[1:])), r.state()}, micros.Time(clock)}
				messages = append(messages, queue.Message[Event]{ID: fmt.Sprintf("%016x%016x", id.Hi, id.Lo), Payload: event})
			}
		}
	}
	return messages, clock
}
