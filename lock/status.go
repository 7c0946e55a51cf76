package lock

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// Status is the state of one lock.
type Status struct {
	Name string
	// Holder is nil if nobody holds the lock.
	Holder *Holder
	// Waiters are in the order in which they will be served, one for each client.
	Waiters []Waiter
	// Pause is how much longer grants are paused after a possible loss of data.
	Pause time.Duration
	// Damaged says that the stored record cannot be read. ForceRelease removes it.
	Damaged bool
}

// Owner is the process behind a holder or a waiter.
type Owner struct {
	Host  string
	PID   int
	Label string
}

// Holder is a hold, as Redis knows it.
type Holder struct {
	Owner
	Token int64
	// Age is the time since the grant.
	Age time.Duration
	// Remaining is what is left of the lease.
	Remaining time.Duration
	// Revoked says that a forced release waits for the holder to unlock or lapse.
	Revoked bool
	// Waiting counts the goroutines that wait in the holder's own client.
	Waiting int

	id string
}

// Waiter is a client's place in the queue.
type Waiter struct {
	Owner
	// Age is the time since it joined the queue.
	Age time.Duration
	// Waiting counts the goroutines that share this place. Label is that of the first.
	Waiting int

	id    string
	since int64
}

// rowLength is the number of strings that inspect.lua sends for one entry.
const rowLength = 6

// findings gathers the rows of inspect.lua by name.
type findings map[string]*Status

func (f findings) add(row []string, pause time.Duration) {
	name, state := row[0], row[1]
	s := f[name]
	if s == nil {
		s = &Status{Name: name, Pause: pause}
		f[name] = s
	}
	t, readable := parseTicket(row[2])
	token, _ := strconv.ParseInt(row[3], 10, 64) // the script printed it
	age := parseMicros(row[4])
	switch {
	case state == "?":
		s.Damaged = true
	case state != "w":
		s.Holder = &Holder{
			Owner: t.owner, Token: token + t.served, Age: age, Remaining: parseMicros(row[5]),
			Revoked: state == "r", Waiting: int(t.behind), id: t.id,
		}
	case readable:
		s.Waiters = append(s.Waiters, Waiter{Owner: t.owner, Age: age, Waiting: 1 + int(t.behind), id: t.id, since: token})
	}
}

// sorted orders the waiters, and drops any that a scan returned twice.
func (s *Status) sorted() Status {
	slices.SortFunc(s.Waiters, func(a, b Waiter) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.id, b.id)) })
	s.Waiters = slices.CompactFunc(s.Waiters, func(a, b Waiter) bool { return a.id == b.id })
	return *s
}

func parseMicros(text string) time.Duration {
	micros, _ := strconv.ParseInt(text, 10, 64) // the script printed it
	return time.Duration(micros) * time.Microsecond
}
