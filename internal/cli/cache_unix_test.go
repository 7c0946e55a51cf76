//go:build unix

package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestRawWritesOnlyTextToATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	filledCache(t, s.client, "user", map[string]string{"text": "Ann", "binary": "\x1b[2J"})
	for key, want := range map[string]string{"text": "Ann", "binary": "send it to a file or a pipe"} {
		cmd := command(t, s.URL(), "cache", "get", "user", key, "--raw")
		terminal, err := pty.Start(cmd)
		check(t, err)
		screen, _ := io.ReadAll(terminal) // ends with an error once the process has gone
		failed := cmd.Wait() != nil
		check(t, terminal.Close())
		if !strings.Contains(string(screen), want) || strings.Contains(string(screen), "\x1b") || failed != (key == "binary") {
			t.Errorf("%s: got %q, %v", key, screen, cmd.ProcessState)
		}
	}
}
