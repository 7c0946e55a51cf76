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
//	<id> <lease in µs> <goroutines behind it> <goroutines served before it in this turn> <host> <pid> <label>
type terms struct {
	lease            time.Duration
	leaseText, owner string
}

func newTerms(lease time.Duration, label string) terms {
	return terms{
		lease:     lease.Truncate(time.Microsecond), // as it comes back in a notice
		leaseText: " " + strconv.FormatInt(lease.Microseconds(), 10) + " ",
		owner:     " " + process() + " " + label,
	}
}

// ticket returns a ticket with a client's nth id.
func (t *terms) ticket(client string, n uint32) string {
	var counter [4]byte
	var digits [idLength - clientIDLength]byte
	binary.BigEndian.PutUint32(counter[:], n)
	hex.Encode(digits[:], counter[:])
	return client + string(digits[:]) + t.leaseText + "0 0" + t.owner
}

// reissue returns a ticket for the same claim, with the present state of its line.
func (t *terms) reissue(ticket string, behind, served int) string {
	return ticket[:idLength] + t.leaseText + strconv.Itoa(behind) + " " + strconv.Itoa(served) + t.owner
}

func cancelTicket(id string, deadline int64) string { return id + strconv.FormatInt(deadline, 10) }

// ticket is a stored ticket, read back.
type ticket struct {
	id             string
	behind, served int64
	owner          Owner
}

func parseTicket(text string) (t ticket, ok bool) {
	parts := strings.SplitN(text, " ", 7)
	if len(parts) < 7 {
		return t, false
	}
	var pid int64
	ok = parseInts([]string{parts[2], parts[3], parts[5]}, &t.behind, &t.served, &pid)
	t.id, t.owner = parts[0], Owner{Host: parts[4], PID: int(pid), Label: parts[6]}
	return t, ok
}

// notice is a message in a client's inbox: a grant, or with no tokens, a forced release.
//
//	<id> <lease in µs> <stamp of the heartbeat> <first token> <tokens> <name>
type notice struct {
	id                        string
	line                      lineKey
	stamp, firstToken, tokens int64
}

func parseNotice(text string) (*notice, bool) {
	var n notice
	var micros int64
	parts := strings.SplitN(text, " ", 6)
	if len(parts) < 6 || !parseInts(parts[1:5], &micros, &n.stamp, &n.firstToken, &n.tokens) {
		return nil, false
	}
	n.id, n.line = parts[0], lineKey{parts[5], time.Duration(micros) * time.Microsecond}
	return &n, true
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
