package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

func TestGuardDoesNotGoByTheProgramsName(t *testing.T) {
	t.Parallel()
	p := runScript(t, newSite(t).URL(), "echo ready; read line")
	p.line()
	childName := regexp.MustCompile(`^\d+ \((.*)\) . ` + strconv.Itoa(p.Process.Pid) + ` `)
	processes, err := filepath.Glob("/proc/[0-9]*/stat")
	check(t, err)
	var names []string
	for _, path := range processes {
		stat, _ := os.ReadFile(path) // the process may have ended
		if match := childName.FindSubmatch(stat); match != nil {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	if !slices.Equal(names, []string{guardName, "sh"}) {
		t.Fatalf("the children are %q", names)
	}
	check(t, p.stdin.Close())
	p.finish()
}
