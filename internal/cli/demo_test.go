package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/redistest"
)

func wantGoodDemo(t *testing.T, r result) {
	t.Helper()
	r.want(t, 0, "takes over", "The lock held.", "The stock sold out exactly.", "The cache let one load through.")
	if !regexp.MustCompile(`no cache +200 +[1-9]\d*\nwith the cache +200 +1\n`).MatchString(r.stdout) || r.stderr != "" {
		t.Fatalf("got %+v", r)
	}
	units := regexp.MustCompile(`orders for (\d+) units`).FindStringSubmatch(r.stdout)[1]
	exact := units + ` +0 +0 +0`
	for way, counts := range map[string]string{
		wayUnprotected: `\d+ +\d+ +0 +0`, wayWatch: `[1-9]\d* +0 +\d+ +\d+`, wayLock: exact, wayScript: exact, wayStock: exact,
	} {
		if !regexp.MustCompile(`\n` + way + ` +` + counts + ` +[1-9]\d* `).MatchString(r.stdout) {
			t.Errorf("the row of %s is wrong in %s", way, r.stdout)
		}
	}
}

// The demos mostly wait for leases, so they run together, but apart from the other tests, whose load could cost them one.
func TestDemo(t *testing.T) {
	leavesAsItWas := func(t *testing.T, server *redistest.Server, play func(*process)) {
		server.Do("SET", "redlatch:stock", "not the demo's")
		play(start(t, command(t, "", "demo", "--url", server.URL())))
		if keys := server.Do("KEYS", "*"); keys != "[redlatch:stock]" {
			t.Fatalf("the server has %s", keys)
		}
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		wantGoodDemo(t, execute(t, "", "demo"))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		leavesAsItWas(t, redistest.StartCluster(t, 1)[0], func(p *process) { wantGoodDemo(t, p.finish()) })
	})
	t.Run("interrupted", func(t *testing.T) {
		t.Parallel()
		leavesAsItWas(t, redistest.Start(t), func(p *process) {
			for !strings.Contains(p.line(), "holds the lock") {
				continue
			}
			check(t, p.Process.Signal(os.Interrupt))
			p.finish().want(t, exitFailed, "interrupt")
		})
	})
}

func TestDemoEndsWhenItsTimeIsUp(t *testing.T) {
	t.Parallel()
	cmd := command(t, "", "demo")
	cmd.Env = append(cmd.Env, hurryDemo+"=1")
	start(t, cmd).finish().want(t, exitFailed, "ran out of time")
}

func TestDemoFailsIfTheLockTheStockOrTheCacheDoes(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*demoReport){
		"":                       func(*demoReport) {},
		"lock failed: 51 of 50":  func(r *demoReport) { r.sales[wayLock] = soldUnits(51) },
		"stock failed: 49 of 50": func(r *demoReport) { r.sales[wayStock] = soldUnits(49) },
		"while the holder":       func(r *demoReport) { r.takeover.early = true },
		"token did not rise":     func(r *demoReport) { r.takeover.after[0].Token = 100 },
		"with 2 loads":           func(r *demoReport) { r.shielded.Loads++ },
		"199 of 200 reads":       func(r *demoReport) { r.shielded.Reads-- },
	} {
		r := demoReport{takeover: takeover{before: []sale{{Token: 100}}, after: []sale{{Token: 101}}}, shielded: herd{Reads: 200, Loads: 1}}
		r.size, r.sales = 1, map[string]outcome{wayLock: soldUnits(50), wayStock: soldUnits(50)}
		spoil(&r)
		if err := r.verdict(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func soldUnits(units int) outcome {
	o := outcome{took: time.Second / 2}
	for i := range units {
		o.Sales = append(o.Sales, sale{Stock: i + 1, Token: int64(units - i)})
	}
	return o
}

func TestDemoCountsOnlyAnsweredOrdersTowardsSpeed(t *testing.T) {
	t.Parallel()
	watched := soldUnits(20)
	watched.GaveUp = 80
	table := strings.Join(demoReport{size: 1, sales: map[string]outcome{wayUnprotected: soldUnits(90), wayWatch: watched}}.text(), "\n")
	result{stdout: table}.want(t, 0, "unprotected\t90\t40\t0\t0\t200\t", "WATCH\t20\t0\t30\t80\t40\t")
}
