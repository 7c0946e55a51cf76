// Command bench times Redlatch beside other Go lock libraries, on a real server that it starts on loopback, and prints the
// results as Markdown. docs/benchmarks.md explains the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/redlatch/redlatch/internal/redistest"
)

var (
	rounds    = flag.Int("rounds", 5, "rounds for each contender; the median is shown")
	duration  = flag.Duration("time", time.Second, "length of a round")
	onlyWork  = flag.String("work", "", "run only the tables whose title matches this regular expression")
	onlyPeers = flag.String("who", "", "run only the contenders that match this regular expression")
	profile   = flag.String("cpuprofile", "", "write a CPU profile to this file")
	proxyFor  = flag.String("proxy", "", "be the delay proxy for this address (internal)")
)

func main() {
	flag.Parse()
	logging.Disable()
	h := &harness{}
	defer h.close()
	if *proxyFor != "" {
		serveProxy(h, *proxyFor)
		return
	}
	work, err := regexp.Compile(*onlyWork)
	h.check(err)
	who, err := regexp.Compile(*onlyPeers)
	h.check(err)
	if *profile != "" {
		file, err := os.Create(*profile)
		h.check(err)
		h.check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}

	server := redistest.Start(h)
	fmt.Printf("Redis %s, %s, %d cores. Median of %d rounds of %v.\n",
		server.Info("redis_version"), runtime.Version(), runtime.NumCPU(), *rounds, *duration)
	entrants := slices.DeleteFunc(contenders(), func(c contender) bool { return !who.MatchString(c.name) })

	var summary []verdict
	for _, link := range []link{{"loopback", server.Addr}, {"1 ms added", startProxy(h, server.Addr)}} {
		for _, w := range workloads {
			if title := w.name + ", " + link.name; work.MatchString(title) {
				results := race(h, server, link.addr, w, entrants)
				printTable(title, roundTrip(h, link.addr), results)
				summary = append(summary, judge(title, w, results))
			}
		}
	}
	printSummary(summary)
	if work.MatchString(manyHoldsTitle) {
		manyHolds(h, server)
	}
}
