package lock

import (
	"crypto/rand"
	"embed"
	"encoding/binary"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/script"
)

//go:embed lua
var luaFiles embed.FS

var (
	batchScript   = script.Load("batch.lua", luaFiles, epoch.Lua)
	tendScript    = script.Load("tend.lua", luaFiles, epoch.Lua)
	inspectScript = script.Load("inspect.lua", luaFiles, epoch.Lua)
	revokeScript  = script.Load("revoke.lua", luaFiles, epoch.Lua)
)

// A claim's id is its client's random id and a counter, in hex. Claims on different names may share one.
const clientIDLength, idLength = 16, 24

func newClientID() string {
	var id [clientIDLength / 2]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

func lockField(name string) string { return "L" + name }

// process is "<host> <pid>".
var process = sync.OnceValue(func() string {
	host, _ := os.Hostname() // only for show
	return strings.Join(strings.Fields(host), "_") + " " + strconv.Itoa(os.Getpid())
})

// terms are a Locker's part of a ticket, which is how a claim presents itself to Redis:
//
//	<id> <lease in µs><marks> <goroutines behind it> <goroutines served before it in this turn> <host> <pid> <label>
type terms struct {
	lease            time.Duration
	alone            bool // each seat has a line to itself
	leaseText, owner string
}

func newTerms(lease time.Duration, label string, alone bool) terms {
	lease = lease.Truncate(time.Microsecond) // as it comes back in a notice
	return terms{lease: lease, alone: alone, leaseText: leaseText(lease), owner: " " + process() + " " + label}
}

// leaseText rounds up, so that Redis never counts less than the holder does.
func leaseText(lease time.Duration) string {
	return " " + strconv.FormatInt(max(lease+time.Microsecond-1, 0).Microseconds(), 10)
}

// ticket returns a ticket with a client's nth id.
func (t *terms) ticket(client string, n uint32, marks string) string {
	var counter [4]byte
	var digits [idLength - clientIDLength]byte
	binary.BigEndian.PutUint32(counter[:], n)
	hex.Encode(digits[:], counter[:])
	return client + string(digits[:]) + t.leaseText + marks + " 0 0" + t.owner
}

// intent is a mark that makes an acquire special.
type intent string

const (
	takingOver intent = ",t"
	forQuorum  intent = ",q" // the holder is about to ask the other servers
	importing  intent = ",a" // followed by the exporter's id
)

func (i intent) imports() bool { return strings.HasPrefix(string(i), string(importing)) }

// marks returns what sets c apart from a plain exclusive claim.
func (c *claim) marks() (marks string) {
	if share := c.share(); share != (Share{}) {
		marks = ",s" + strconv.FormatInt(share.Weight, 10) + "/" + strconv.FormatInt(share.Permits, 10)
	}
	if c.phase == asking {
		return marks + string(c.line.intent)
	}
	if keep := c.changed().keep; keep != 0 {
		marks += ",k" + strconv.FormatInt(keep.Microseconds()+1, 10)
	}
	if floor := c.changed().floor; floor != 0 {
		marks += ",f" + strconv.FormatInt(floor, 10)
	}
	return marks
}

// reissue returns a ticket with c's id and its present state.
func (c *claim) reissue(length time.Duration, moreMarks string) string {
	behind := c.holders.count - 1
	if c.line.claim == c {
		behind += c.line.waiters.count
	}
	return c.ticket[:idLength] + leaseText(length) + c.marks() + moreMarks + " " + strconv.Itoa(behind) + " " + strconv.Itoa(int(max(c.served-1, 0))) + c.terms().owner
}

func cancelTicket(id string, deadline int64) string { return id + strconv.FormatInt(deadline, 10) }

// ticket is a stored ticket, read back.
type ticket struct {
	id                    string
	behind, served, floor int64
	share                 Share
	takingOver            bool
	owner                 Owner
}

func parseTicket(text string) (t ticket, ok bool) {
	parts := strings.SplitN(text, " ", 7)
	if len(parts) < 7 {
		return t, false
	}
	var pid int64
	ok = parseInts([]string{parts[2], parts[3], parts[5]}, &t.behind, &t.served, &pid)
	t.id, t.owner = parts[0], Owner{Host: parts[4], PID: int(pid), Label: parts[6]}
	for mark := range strings.SplitSeq(parts[1], ",") {
		if share, found := strings.CutPrefix(mark, "s"); found {
			weight, permits, _ := strings.Cut(share, "/")
			t.share.Read = parseInts([]string{weight, permits}, &t.share.Weight, &t.share.Permits) && t.share.Permits == 0
		} else if floor, found := strings.CutPrefix(mark, "f"); found {
			parseInts([]string{floor}, &t.floor)
		}
		t.takingOver = t.takingOver || ","+mark == string(takingOver)
	}
	return t, ok
}

// notice is a message in a client's inbox: a grant; with no first token, a hint to ask; or with no tokens, a forced release.
//
//	<id> <lease in µs> <stamp of the heartbeat> <first token> <tokens> <name>
type notice struct {
	id, name                  string
	number                    uint64 // of the id
	lease                     time.Duration
	stamp, firstToken, tokens int64
}

func parseNotice(text string) (*notice, bool) {
	parts := strings.SplitN(text, " ", 6)
	if len(parts) < 6 || len(parts[0]) != idLength {
		return nil, false
	}
	number, err := strconv.ParseUint(parts[0][clientIDLength:], 16, 32)
	n := &notice{id: parts[0], name: parts[5], number: number, lease: parseMicros(parts[1])}
	return n, err == nil && parseInts(parts[2:5], &n.stamp, &n.firstToken, &n.tokens)
}

func parseInts(texts []string, into ...*int64) bool {
	for i, text := range texts {
		var err error
		if *into[i], err = strconv.ParseInt(text, 10, 64); err != nil {
			return false
		}
	}
	return true
}
