// Command bench times Redlatch beside other libraries, on real servers that it starts on loopback, and prints the
// results as Markdown. docs/benchmarks.md explains the method. The feature "kinds" runs Java's Redisson, and needs JDK 25
// and, in REDISSON_JARS, the folder that scripts/redisson prints.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/zeromicro/go-zero/core/logx"

	"github.com/redlatch/redlatch/internal/redistest"
)

var (
	rounds    = flag.Int("rounds", 5, "rounds for each contender; the median is shown")
	duration  = flag.Duration("time", 0, "length of every round (default: each table's own, 1 s or less)")
	onlyKind  = flag.String("feature", "", "run only the features that match this regular expression: lock, kinds, quorum, cache, bloom, stock, queue, ratelimit")
	onlyWork  = flag.String("work", "", "run only the tables whose title matches this regular expression")
	onlyPeers = flag.String("who", "", "run only the contenders that match this regular expression")
	warmCap   = flag.Duration("warm", 20*time.Second, "longest warm-up of each Java contender for each table")
	profile   = flag.String("cpuprofile", "", "write a CPU profile to this file")
	proxyFor  = flag.String("proxy", "", "be the delay proxy for these addresses (internal)")
)

func main() {
	flag.Parse()
	logging.Disable()
	logx.Disable()
	h := &harness{}
	defer h.close()
	if *proxyFor != "" {
		serveProxy(h, strings.Split(*proxyFor, ","))
		return
	}
	kind, work, who := pattern(h, *onlyKind), pattern(h, *onlyWork), pattern(h, *onlyPeers)
	if *profile != "" {
		file, err := os.Create(*profile)
		h.check(err)
		h.check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}

	chosen, count := slices.DeleteFunc(features(newJVM(h)), func(f feature) bool { return !kind.MatchString(f.name) }), 1
	for _, f := range chosen {
		count = max(count, f.servers)
	}
	servers, addrs := startServers(h, count)
	links := []link{{"loopback", addrs, true}, {"1 ms added", startProxy(h, addrs), false}}
	fmt.Printf("Redis %s, %s, %d cores. Median of %d rounds.\n", servers[0].Info("redis_version"), runtime.Version(), runtime.NumCPU(), *rounds)
	for _, f := range chosen {
		printSummary(runTables(h, servers[:max(f.servers, 1)], links, f.workloads, work, who))
		if f.extra != nil && work.MatchString(f.extraTitle) {
			f.extra(h, servers[0])
		}
	}
}

// feature is the tables of one package, and perhaps a measurement that is no table.
type feature struct {
	name       string
	servers    int // if more than one
	workloads  []workload
	extraTitle string
	extra      func(*harness, *redistest.Server)
}

func features(java *jvm) []feature {
	return []feature{
		{name: "lock", workloads: lockWorkloads(), extraTitle: manyHoldsTitle, extra: manyHolds},
		{name: "kinds", workloads: kindWorkloads(java, throng, loner, rivalry)},
		{name: "quorum", servers: quorumServers, workloads: quorumWorkloads(throng, group, loner, rivalry)},
		{name: "cache", workloads: cacheWorkloads()},
		{name: "bloom", workloads: bloomWorkloads()},
		{name: "stock", workloads: stockWorkloads(), extraTitle: crowdTitle, extra: crowds},
		{name: "queue", workloads: queueWorkloads()},
		{name: "ratelimit", workloads: ratelimitWorkloads()},
	}
}

func runTables(h *harness, servers []*redistest.Server, links []link, workloads []workload, work, who *regexp.Regexp) (summary []verdict) {
	for _, link := range links {
		for _, w := range workloads {
			title := w.name + ", " + link.name
			w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool { return !who.MatchString(c.name) })
			if !work.MatchString(title) || len(w.contenders) == 0 || w.inMemory && !link.direct {
				continue
			}
			w.length = cmp.Or(*duration, w.length)
			results, err := w.race(servers, strings.Join(link.addrs[:len(servers)], ","), *rounds)
			if err != nil {
				h.Fatalf("%s: %v", title, err)
			}
			printTable(title, w, roundTrip(h, link.addrs[0]), results)
			summary = append(summary, judge(title, w, results)...)
		}
	}
	return summary
}

func pattern(h *harness, text string) *regexp.Regexp {
	compiled, err := regexp.Compile(text)
	h.check(err)
	return compiled
}
