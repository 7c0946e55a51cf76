package cache

import (
	"time"

	"github.com/redlatch/redlatch/internal/epoch"
	"github.com/redlatch/redlatch/internal/lease"
	"github.com/redlatch/redlatch/internal/script"
)

var (
	beatScript     = loadScript("beat.lua")
	announceScript = loadScript("announce.lua")
)

// roster speaks the protocol of roster.lua.
type roster struct {
	*shards
	witness epoch.Witness
}

// roll is the roster as one call found it. Its instants are the latest that they can be.
type roll struct {
	born     string
	sequence int64
	leaseEnd int64 // of a lease that the call took, on the server's clock
	// Until unknownUntil, members whom Redis has forgotten may be serving.
	unknownUntil lease.Instant
	members      []enrolled
}

// enrolled is a member on a roll.
type enrolled struct {
	id       string
	applied  int64
	leaseEnd lease.Instant
}

func (r *roster) call(source *script.Script, room int) *script.Call {
	return source.Call([]string{r.keys.Roster}, 3+room).Ref(&r.leaseText).Int(r.witness.Seen()).Ref(&r.keys.Locks)
}

// How a sender learns that a member has applied its announcement.
const bySubscription, byPolling = "s", "p"

// announce returns a call that announces changes, or with none only lists the members.
func (r *roster) announce(changes, learnsBy string) *script.Call {
	return r.call(announceScript, 3).Ref(&r.keys.Channel).Text(r.id + learnsBy).Text(changes)
}

// read returns the reply to a call that has run.
func (r *roster) read(call *script.Call) (roll, error) {
	reply, err := call.Texts()
	if err != nil {
		return roll{}, err
	}
	received, now := lease.Now(), parseTime(reply[0])
	instant := func(text string) lease.Instant {
		return received.Add(time.Duration(max(parseTime(text)-now, 0)) * time.Microsecond)
	}
	r.witness.Saw(parseTime(reply[1]))
	result := roll{born: reply[4], sequence: parseTime(reply[3]), leaseEnd: now + r.lease.Microseconds()}
	if parseTime(reply[2]) > now {
		result.unknownUntil = instant(reply[2])
	}
	for fields := reply[5:]; len(fields) > 0; fields = fields[2:] {
		if id, record := fields[0], fields[1]; id != r.id && len(record) == 2*timeDigits {
			result.members = append(result.members, enrolled{id, parseTime(record[timeDigits:]), instant(record[:timeDigits])})
		}
	}
	return result, nil
}
