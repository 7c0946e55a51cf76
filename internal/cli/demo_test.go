package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

func wantGoodDemo(t *testing.T, r result) {
	t.Helper()
	r.want(t, 0, "takes over", "The lock held.", "The cache let one load through.")
	if !regexp.MustCompile(`(?s)with the lock +20 +20 +0 +0\n.*no cache +200 +[1-9]\d*\nwith the cache +200 +1\n`).MatchString(r.stdout) || r.stderr != "" {
		t.Fatalf("got %+v", r)
	}
}

func TestDemoNeedsNothingInstalled(t *testing.T) {
	wantGoodDemo(t, execute(t, "", "demo"))
}

func TestDemoLeavesARealServerAsItWas(t *testing.T) {
	cluster := redistest.StartCluster(t, 1)
	for _, server := range []*redistest.Server{redistest.Start(t), cluster[0]} {
		server.Do("SET", "redlatch:stock", "not the demo's")
		wantGoodDemo(t, execute(t, "", "demo", "--url", server.URL()))

		interrupted := start(t, command(t, server.URL(), "demo"))
		for !strings.Contains(interrupted.line(), "holds the lock") {
			continue
		}
		check(t, interrupted.Process.Signal(os.Interrupt))
		interrupted.finish().want(t, exitFailed, "interrupt")
		if keys := server.Do("KEYS", "*"); keys != "[redlatch:stock]" {
			t.Fatalf("the server has %s", keys)
		}
	}
}

func TestDemoFailsIfTheLockOrTheCacheDoes(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*demoReport){
		"":                   func(*demoReport) {},
		"21 of 20":           func(r *demoReport) { r.protected = append(r.protected, r.protected[0]) },
		"two sellers":        func(r *demoReport) { r.protected[3].Crowded = true },
		"while the holder":   func(r *demoReport) { r.takeover.early = true },
		"token did not rise": func(r *demoReport) { r.takeover.after[0].Token = 100 },
		"with 2 loads":       func(r *demoReport) { r.shielded.Loads++ },
		"199 of 200 reads":   func(r *demoReport) { r.shielded.Reads-- },
	} {
		r := demoReport{takeover: takeover{before: []sale{{Token: 100}}, after: []sale{{Token: 101}}}, shielded: herd{Reads: 200, Loads: 1}}
		for i := range demoUnits {
			r.protected = append(r.protected, sale{Stock: i + 1, Token: int64(demoUnits - i)})
		}
		spoil(&r)
		if err := r.verdict(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
