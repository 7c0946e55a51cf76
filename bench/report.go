package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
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
	m.events = map[string]int64{}
	for _, s := range r.samples {
		m.calls, m.failures = m.calls+s.calls, m.failures+s.failures
		for name, count := range s.events {
			m.events[name] += count
		}
	}
	return m
}

func printTable(title string, w workload, roundTrip time.Duration, results []result) {
	fmt.Printf("\n### %s\n\nRounds of %v. A PING takes %d µs.", title, w.length, roundTrip.Microseconds())
	if w.inMemory {
		fmt.Printf(" p50 and p99 are of the means of %d calls in a row.", w.batch())
	}
	if w.stalled > 0 {
		fmt.Printf(" A stall lasts one round, so it also bounds the times of calls that wait for it.")
	}
	for _, r := range results {
		if r.jit {
			fmt.Printf(" %s: %v.", r.name, r.warmUp)
		}
	}
	events := slices.Sorted(maps.Keys(results[0].samples[0].events))
	heads, width := []string{"Contender", "Per second", "  p50 µs", "  p99 µs", "Allocations", "Server CPU µs", "Failed"}, 0
	for _, name := range events {
		heads = append(heads, name+" per million")
	}
	for _, r := range results {
		width = max(width, len(r.name))
	}
	printRow := func(cells []string) {
		fmt.Printf("| %-*s |", width, cells[0])
		for i := 1; i < len(cells); i++ {
			fmt.Printf(" %*s |", utf8.RuneCountInString(heads[i]), cells[i])
		}
		fmt.Println()
	}
	fmt.Print("\n\n")
	printRow(heads)
	printRow(append([]string{"---"}, slices.Repeat([]string{"---:"}, len(heads)-1)...))
	for _, r := range results {
		m := r.median()
		cells := []string{r.name, figure(m.perSecond), figure(m.p50), figure(m.p99),
			tenths(m.allocations), tenths(m.serverCPU), fmt.Sprint(m.failures)}
		for _, name := range events {
			cells = append(cells, figure(1e6*m.perCall(m.events[name])))
		}
		printRow(cells)
	}
}

// tenths is blank for what was not measured.
func tenths(number float64) string {
	if math.IsNaN(number) {
		return ""
	}
	return fmt.Sprintf("%.1f", number)
}

// figure keeps the decimals of a small number only.
func figure(number float64) string {
	if number > 0 && number < 10 {
		return fmt.Sprintf("%.2f", number)
	}
	return fmt.Sprintf("%.0f", number)
}

// verdict sets Redlatch's first row against the fastest peer, and against the peer with the lowest p99.
type verdict struct {
	title, target, fastest string
	ours, theirs, p99Ratio float64
}

func judge(title string, w workload, results []result) []verdict {
	verdicts := []verdict{compare(title, cmp.Or(w.target, "none"), "", results)}
	if w.rival != "" {
		verdicts = append(verdicts, compare(title+", against "+w.rival, w.rivalTarget, w.rival, results))
	}
	return verdicts
}

// compare looks only at the peers whose names start with library.
func compare(title, target, library string, results []result) verdict {
	v, lowestP99, ourP99 := verdict{title: title, target: target}, 0.0, 0.0
	for _, r := range results {
		m := r.median()
		if r.ours {
			v.ours, ourP99 = cmp.Or(v.ours, m.perSecond), cmp.Or(ourP99, m.p99)
			continue
		}
		if !strings.HasPrefix(r.name, library) {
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
