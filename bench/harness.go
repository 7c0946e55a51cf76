package main

import (
	"fmt"
	"os"
	"slices"
)

// harness stands in for a test, so that the program can use redistest.
type harness struct{ cleanups []func() }

func (h *harness) Helper()          {}
func (h *harness) Cleanup(f func()) { h.cleanups = append(h.cleanups, f) }

func (h *harness) TempDir() string {
	dir, err := os.MkdirTemp("", "redlatch-bench")
	h.check(err)
	h.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (h *harness) Skipf(format string, args ...any) { h.Fatalf(format, args...) }

func (h *harness) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	h.close()
	os.Exit(1)
}

func (h *harness) check(err error) {
	if err != nil {
		h.Fatalf("%v", err)
	}
}

func (h *harness) close() {
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
}
