package redistest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

var (
	announceSkip sync.Once
	newEnough    = regexp.MustCompile(` v=([7-9]|\d\d+)\.`)
)

// installed is the first usable server of those that scripts/redis-server looks for, or empty.
var installed = sync.OnceValue(func() string {
	_, source, _, _ := runtime.Caller(0)
	for _, name := range []string{"redis-server", "valkey-server", filepath.Join(source, "../../../.tools/redis/bin/redis-server")} {
		if version, err := exec.Command(name, "--version").Output(); err == nil && newEnough.Match(version) {
			return name
		}
	}
	return ""
})

// binary returns the server to run. REDIS_SERVER names one that must exist; otherwise a test without one is skipped.
func binary(t T) string {
	t.Helper()
	if named := os.Getenv("REDIS_SERVER"); named != "" {
		return named
	}
	if server := installed(); server != "" {
		return server
	}
	const reason = "there is no Redis 7+ or Valkey on PATH; `make test` installs one"
	announceSkip.Do(func() {
		pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
		tellUser(fmt.Sprintf("SKIP\tthe tests of %s that need a real server (-v lists them): %s\n", pkg, reason))
	})
	t.Skipf("%s", reason)
	return ""
}

// tellUser writes past `go test`, which hides all output of a package that passes. It leaves regular files alone, where
// it would overwrite what go test writes.
func tellUser(text string) {
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			_, _ = out.WriteString(text)
			_ = out.Close()
			return
		}
	}
}
