package codec

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/expect"
)

var newYork = expect.Must(time.LoadLocation("America/New_York"))

// renamed returns data as a process would have stored it whose zone has another name of the same length.
func renamed(data, name string) string { return strings.Replace(data, "America/New_York", name, 1) }

func TestTimesKeepInstantAndZone(t *testing.T) {
	locations := []*time.Location{
		time.UTC, time.Local, newYork, expect.Must(time.LoadLocation("Asia/Shanghai")),
		expect.Must(time.LoadLocation("CET")), expect.Must(time.LoadLocation("Etc/GMT+5")),
		time.FixedZone("CET", 3600), time.FixedZone("", -1), time.FixedZone("UTC", 0), time.FixedZone("America/New_York", -18000),
		time.FixedZone(strings.Repeat("long", 50), 7),
	}
	instants := []time.Time{
		{}, time.Now(), time.Date(1988, 1, 1, 0, 0, 0, 1, time.UTC), time.Date(-40000, 1, 1, 0, 0, 0, 0, time.UTC),
		time.Date(40000, 7, 1, 0, 0, 0, 0, time.UTC), time.Unix(math.MaxInt64, 999_999_999), time.Unix(math.MinInt64, 0),
	}
	for _, location := range locations {
		for _, instant := range instants {
			want := instant.In(location)
			got := roundTrip(want)
			expect.Equal(t, "same instant", got.Equal(want), true)
			expect.Equal(t, "location", got.Location().String(), location.String())
			expect.Equal(t, "half a year on", got.AddDate(0, 6, 0).String(), want.AddDate(0, 6, 0).String())
		}
		expect.Equal(t, "same location", reflect.DeepEqual(roundTrip(location), location), true)
	}
	now := time.Now()
	expect.Equal(t, "local time", roundTrip(now), now.Round(0))
	expect.Equal(t, "nil location", roundTrip[*time.Location](nil), nil)
}

func TestAReaderThatDisagreesKeepsInstantAndOffset(t *testing.T) {
	want := time.Date(2024, 7, 1, 12, 0, 0, 5, newYork)
	data := encode(want)
	for name, data := range map[string]string{
		"unknown zone": renamed(data, "America/Nowhere_"),
		"other rules":  renamed(data, "Europe/Amsterdam"),
		"other Local":  strings.Replace(strings.Replace(data, "\x02\x10America/New_York", "\x01\x00", 1), "EDT", "XYZ", 1),
	} {
		got := expect.Must(decode[time.Time](data))
		expect.Equal(t, name, got.Format(time.RFC3339Nano), want.Format(time.RFC3339Nano))
	}
	_, err := decode[*time.Location](renamed(encode(newYork), "America/Nowhere_"))
	expect.Text(t, err, `codec: the zone database has no "America/Nowhere_"`)
}

func TestZoneCacheIsBounded(t *testing.T) {
	for offset := range 2 * maxZones {
		roundTrip(time.Time{}.In(time.FixedZone("", offset)))
	}
	expect.Equal(t, "within the bound", len(zones.known) <= maxZones, true)
}

func TestOneValueCausesFewFailedLoads(t *testing.T) {
	clear(zones.known)
	failed := 0
	for _, name := range expect.Numbered("Nowhere/", 3*maxFailedLoads) {
		expect.Equal(t, name, zone{kind: zoneNamed, name: name}.location(&failed), nil)
	}
	expect.Equal(t, "loads", failed, maxFailedLoads)
}

func TestATimeInAKeyIsFoundAgainOrRefused(t *testing.T) {
	now := time.Now()
	for _, key := range []time.Time{{}, now.UTC(), now.Round(0), time.Unix(1, 0)} {
		expect.Equal(t, key.String(), roundTrip(map[time.Time]time.Time{key: now.In(newYork)})[key].Equal(now), true)
	}
	for _, key := range []time.Time{now, now.In(newYork), now.In(time.FixedZone("", 19800))} {
		expect.Is(t, appendError(map[time.Time]int{key: 1}), errKey)
		expect.Is(t, appendError(map[box[[1]date]]int{{[1]date{date(key)}}: 1}), errKey)
		expect.Is(t, appendError(map[any]int{key: 1}), errKey)
		expect.Nil(t, appendError(map[*time.Time]int{&key: 1}))
	}
}
