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
	// Holder is nil unless the lock is held exclusively.
	Holder *Holder
	// Sharers are the readers, or the holders of permits, oldest first. Readers of one client that asked together are one.
	Sharers []Holder
	// Waiters are in the order in which they will be served.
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

// Share is how a hold shares its lock. The zero value is exclusive.
type Share struct {
	// Read is a read lock.
	Read bool
	// Weight is how many of a semaphore's Permits it takes.
	Weight, Permits int64
}

// Holder is a hold, as Redis knows it.
type Holder struct {
	Owner
	Share
	Token int64
	// Age is the time since the grant.
	Age time.Duration
	// Remaining is what is left of the lease.
	Remaining time.Duration
	// Revoked says that a forced release waits for the holder to unlock or lapse.
	Revoked bool
	// Kept says that it has been unlocked, and stays for the rest of AtLeast.
	Kept bool
	// Waiting counts the goroutines that wait in the holder's own client.
	Waiting int

	granted int64 // the token in the record
}

// Waiter is a place in the queue.
type Waiter struct {
	Owner
	Share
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
		h := Holder{
			Owner: t.owner, Share: t.share, Token: max(token+t.served, t.floor), Age: age, Remaining: parseMicros(row[5]),
			Revoked: state == "r", Kept: state == "k", granted: token,
		}
		if t.share == (Share{}) {
			h.Waiting = int(t.behind)
			s.Holder = &h
		} else {
			s.Sharers = append(s.Sharers, h)
		}
	case readable:
		if t.takingOver {
			token = -token // the latest is at the head
		}
		s.Waiters = append(s.Waiters, Waiter{Owner: t.owner, Share: t.share, Age: age, Waiting: 1 + int(t.behind), id: t.id, since: token})
	}
}

// sorted orders the sharers and waiters, and drops any that a scan returned twice.
func (s *Status) sorted() Status {
	slices.SortFunc(s.Sharers, func(a, b Holder) int { return cmp.Compare(a.granted, b.granted) })
	s.Sharers = slices.CompactFunc(s.Sharers, func(a, b Holder) bool { return a.granted == b.granted })
	slices.SortFunc(s.Waiters, func(a, b Waiter) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.id, b.id)) })
	s.Waiters = slices.CompactFunc(s.Waiters, func(a, b Waiter) bool { return a.id == b.id })
	return *s
}

func parseMicros(text string) time.Duration {
	micros, _ := strconv.ParseInt(text, 10, 64) // the script printed it
	return time.Duration(micros) * time.Microsecond
}
