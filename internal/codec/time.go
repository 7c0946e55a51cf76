package codec

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

type zoneKind uint8

const (
	zoneUTC zoneKind = iota
	zoneLocal
	zoneNamed // in the zone database
	zoneFixed
)

// zone is a location, and what it said about one instant.
type zone struct {
	kind         zoneKind
	name         string // only of a named zone
	abbreviation string
	offset       int
}

func zoneOf(t time.Time) (z zone) {
	location := t.Location()
	if location == time.UTC {
		return z
	}
	z.abbreviation, z.offset = t.Zone()
	switch {
	case location == time.Local:
		z.kind = zoneLocal
	case location.String() == z.abbreviation && neverChanges(t): // "CET" can be either fixed or named
		z.kind = zoneFixed
	default:
		z.kind, z.name = zoneNamed, location.String()
	}
	return z
}

func neverChanges(t time.Time) bool {
	start, end := t.ZoneBounds()
	return start.IsZero() && end.IsZero()
}

// keepsIdentity reports whether t comes back equal under ==, which also compares the monotonic reading and the address of the
// location.
func keepsIdentity(t time.Time) bool {
	return t == t.UTC() || t == t.Local() //nolint:staticcheck // It is == that a map uses.
}

func (w *writer) time(t time.Time) {
	w.uint64(uint64(t.Unix())) // wraps at the far end of the range, and time.Unix wraps back
	w.uint32(uint32(t.Nanosecond()))
	w.zone(zoneOf(t))
}

func (r *reader) time() time.Time {
	seconds, nanoseconds, z := r.uint64(), r.uint32(), r.zone()
	r.require(nanoseconds < 1e9)
	t := time.Unix(int64(seconds), int64(nanoseconds))
	if z.kind == zoneUTC {
		return t.UTC()
	}
	if location := z.location(&r.failedLoads); location != nil {
		t = t.In(location)
		if abbreviation, offset := t.Zone(); abbreviation == z.abbreviation && offset == z.offset {
			return t
		}
	}
	// This process lacks the zone or has other rules for it. The clock must still read as it did for the writer.
	z.kind, z.name = zoneFixed, ""
	return t.In(z.location(&r.failedLoads))
}

// location refuses a zone that it cannot look up: with no instant, there is no offset to fall back on.
func (w *writer) location(location *time.Location) error {
	if location == nil {
		w.byte(0)
		return nil
	}
	z := zoneOf(time.Unix(0, 0).In(location))
	if z.location(new(0)) == nil {
		return unknownZone(z)
	}
	w.byte(1)
	w.zone(z)
	return nil
}

func (r *reader) location() *time.Location {
	if !r.bool() {
		return nil
	}
	z := r.zone()
	location := z.location(&r.failedLoads)
	if location == nil {
		r.fail(fmt.Errorf("codec: %w", unknownZone(z)))
	}
	return location
}

func unknownZone(z zone) error { return fmt.Errorf("the zone database has no %.64q", z.name) }

func (w *writer) zone(z zone) {
	w.byte(byte(z.kind))
	if z.kind != zoneUTC {
		w.string(z.name)
		w.string(z.abbreviation)
		w.uint64(uint64(z.offset))
	}
}

func (r *reader) zone() zone {
	kind := zoneKind(r.byte())
	if kind == zoneUTC || !r.require(kind <= zoneFixed) {
		return zone{}
	}
	return zone{kind: kind, name: r.string(), abbreviation: r.string(), offset: r.int()}
}

const (
	maxZones    = 1024 // the database has about 600
	maxZoneName = 64
	// A failed load opens several files and allocates tens of kilobytes, so one corrupt value may cause only a few.
	maxFailedLoads = 8
)

// zones saves reading a file or allocating for each time. It holds nil for a name that the database lacks.
var zones = struct {
	sync.RWMutex
	known map[zone]*time.Location
}{known: map[zone]*time.Location{}}

// location returns this process's location for z, or nil if it has none.
func (z zone) location(failedLoads *int) *time.Location {
	switch z.kind {
	case zoneUTC:
		return time.UTC
	case zoneLocal:
		return time.Local
	case zoneNamed:
		z.abbreviation, z.offset = "", 0 // one entry for all seasons
	}
	zones.RLock()
	location, ok := zones.known[z]
	zones.RUnlock()
	if ok {
		return location
	}

	z.name, z.abbreviation = strings.Clone(z.name), strings.Clone(z.abbreviation) // not to keep the input alive
	plausible := len(z.name)+len(z.abbreviation) <= maxZoneName
	switch {
	case z.kind == zoneFixed:
		location = time.FixedZone(z.abbreviation, z.offset)
	case !plausible || *failedLoads == maxFailedLoads:
		return nil
	default:
		var err error
		if location, err = time.LoadLocation(z.name); err != nil {
			*failedLoads++
		}
	}
	if plausible {
		zones.Lock()
		defer zones.Unlock()
		if len(zones.known) >= maxZones {
			clear(zones.known)
		}
		zones.known[z] = location
	}
	return location
}
