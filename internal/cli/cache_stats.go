package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/cache"
)

func newCacheStats(server *serverFlags, asJSON *bool) *cobra.Command {
	return &cobra.Command{
		Use:   "stats [NAME]",
		Short: "Show the counts of every cache, or of one cache in each process",
		Long: `Show the counts of every cache, or of one cache in each process.

Live processes report them every 5 s, counted from their start.`,
		Args: cobra.MaximumNArgs(1),
		RunE: action(exitFailed, func(cmd *cobra.Command, args []string) error {
			return inspect(cmd.Context(), server, newCaches, func(c caches) error {
				reports, err := c.Reports(cmd.Context())
				if err != nil {
					return err
				}
				if len(args) == 0 {
					return render(os.Stdout, byCache(reports), *asJSON)
				}
				processes := byProcess(reports, args[0])
				if len(processes) == 0 {
					return fmt.Errorf("no live process reports a cache named %q; %s", args[0], otherCaches(reports))
				}
				return render(os.Stdout, processes, *asJSON)
			})
		}),
	}
}

// statsView is the sum of some reports on one cache.
type statsView struct {
	Name      string   `json:"name"`
	NameBytes []byte   `json:"name_base64,omitempty"`
	Processes int      `json:"processes"`
	HitRate   *float64 `json:"hit_rate"`
	cache.Stats
}

func sameCache(a, b cache.Report) bool { return a.Cache == b.Cache }

// sameProcess is needed because a process reports once for each time that it has made the cache.
func sameProcess(a, b cache.Report) bool { return a.Host == b.Host && a.PID == b.PID }

// runs cuts sorted reports into runs of those that are the same.
func runs(reports []cache.Report, same func(a, b cache.Report) bool) (all [][]cache.Report) {
	for i, r := range reports {
		if i == 0 || !same(reports[i-1], r) {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], r)
	}
	return all
}

func newStatsView(reports []cache.Report) statsView {
	v := statsView{Name: reports[0].Cache, NameBytes: exactBytes(reports[0].Cache), Processes: len(runs(reports, sameProcess)),
		LocalServing: true}
	for _, r := range reports {
		v.add(r.Stats)
	}
	if v.reads() > 0 {
		v.HitRate = new(float64(v.LocalHits+v.RedisHits) / float64(v.reads()))
	}
	return v
}

func (v *statsView) add(s cache.Stats) {
	v.LocalHits += s.LocalHits
	v.RedisHits += s.RedisHits
	v.Misses += s.Misses
	v.StaleHits += s.StaleHits
	v.Loads += s.Loads
	v.Failures += s.Failures
	v.Overloads += s.Overloads
	v.Guarded += s.Guarded
	v.Bypassed += s.Bypassed
	v.Undecodable += s.Undecodable
	v.Invalidations += s.Invalidations
	v.Undelivered += s.Undelivered
	v.LocalServing = v.LocalServing && s.LocalServing
	v.LocalEntries += s.LocalEntries
	v.LocalBytes += s.LocalBytes
}

func (v *statsView) reads() int64 { return v.LocalHits + v.RedisHits + v.Misses + v.StaleHits }

func (v *statsView) share(count int64) string {
	if v.reads() == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(count)/float64(v.reads()))
}

const statsHeading = "READS\tHIT RATE\tLOCAL\tLOADS\tFAILURES\tOVERLOADS\tBYPASSED\tENTRIES\tMEMORY"

func (v *statsView) columns() string {
	return fmt.Sprintf("%d\t%s\t%s\t%d\t%d\t%d\t%d\t%d\t%s", v.reads(), v.share(v.LocalHits+v.RedisHits), v.share(v.LocalHits),
		v.Loads, v.Failures, v.Overloads, v.Bypassed, v.LocalEntries, size(v.LocalBytes))
}

type cachesView []statsView

func byCache(reports []cache.Report) cachesView {
	list := cachesView{}
	for _, run := range runs(reports, sameCache) {
		list = append(list, newStatsView(run))
	}
	return list
}

func (list cachesView) text() []string {
	if len(list) == 0 {
		return []string{"No live process reports a cache. One does a second after it has made one; --prefix picks another prefix."}
	}
	lines := []string{"NAME\tPROCESSES\t" + statsHeading}
	for _, v := range list {
		lines = append(lines, fmt.Sprintf("%s\t%d\t%s", cell(v.Name), v.Processes, v.columns()))
	}
	return lines
}

type processView struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	statsView
}

type processesView []processView

func byProcess(reports []cache.Report, name string) (list processesView) {
	named := slices.DeleteFunc(slices.Clone(reports), func(r cache.Report) bool { return r.Cache != name })
	for _, run := range runs(named, sameProcess) {
		list = append(list, processView{run[0].Host, run[0].PID, newStatsView(run)})
	}
	return list
}

func (list processesView) text() []string {
	lines := []string{"HOST\tPID\t" + statsHeading}
	for _, v := range list {
		lines = append(lines, fmt.Sprintf("%s\t%d\t%s", cell(v.Host), v.PID, v.columns()))
	}
	return lines
}
