package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// median returns the median of each measure over the rounds, and the sums of the counts.
func (r result) median() sample {
	of := func(measure func(sample) float64) float64 {
		sorted := slices.SortedFunc(slices.Values(r.samples), func(a, b sample) int { return cmp.Compare(measure(a), measure(b)) })
		return measure(sorted[len(sorted)/2])
	}
	m := sample{
		perSecond:   of(func(s sample) float64 { return s.perSecond }),
		p50:         of(func(s sample) float64 { return s.p50 }),
		p99:         of(func(s sample) float64 { return s.p99 }),
		allocations: of(func(s sample) float64 { return s.allocations }),
		serverCPU:   of(func(s sample) float64 { return s.serverCPU }),
	}
	for _, s := range r.samples {
		m.calls, m.failures = m.calls+s.calls, m.failures+s.failures
	}
	return m
}

func printTable(title string, roundTrip time.Duration, results []result) {
	fmt.Printf("\n### %s\n\nA PING takes %d µs.\n\n", title, roundTrip.Microseconds())
	const row = "| %-25s | %10s | %8s | %8s | %11s | %13s | %6s |\n"
	fmt.Printf(row, "Contender", "Per second", "p50 µs", "p99 µs", "Allocations", "Server CPU µs", "Failed")
	fmt.Printf(row, "---", "---:", "---:", "---:", "---:", "---:", "---:")
	for _, r := range results {
		m := r.median()
		fmt.Printf("| %-25s | %10.0f | %8.0f | %8.0f | %11.1f | %13.1f | %6d |\n",
			r.name, m.perSecond, m.p50, m.p99, m.allocations, m.serverCPU, m.failures)
	}
}

// verdict sets Redlatch's first row against the fastest peer, and against the peer with the lowest p99.
type verdict struct {
	title, target, fastest string
	ours, theirs, p99Ratio float64
}

func judge(title string, w workload, results []result) verdict {
	v, lowestP99, ourP99 := verdict{title: title, target: cmp.Or(w.target, "none")}, 0.0, 0.0
	for _, r := range results {
		m := r.median()
		if r.ours {
			v.ours, ourP99 = cmp.Or(v.ours, m.perSecond), cmp.Or(ourP99, m.p99)
			continue
		}
		if m.perSecond > v.theirs {
			v.fastest, v.theirs = r.name, m.perSecond
		}
		lowestP99 = min(cmp.Or(lowestP99, m.p99), m.p99)
	}
	v.p99Ratio = ourP99 / lowestP99
	return v
}

func printSummary(verdicts []verdict) {
	verdicts = slices.DeleteFunc(verdicts, func(v verdict) bool { return v.ours == 0 || v.theirs == 0 })
	if len(verdicts) == 0 {
		return
	}
	fmt.Print("\n### Summary\n\n| Work | Redlatch | Fastest peer | Ratio | p99 to the lowest | Target |\n| --- | ---: | --- | ---: | ---: | --- |\n")
	for _, v := range verdicts {
		fmt.Printf("| %s | %.0f | %.0f (%s) | %.2f× | %.2f× | %s |\n", v.title, v.ours, v.theirs, v.fastest, v.ours/v.theirs, v.p99Ratio, v.target)
	}
}
