// Package script assembles Lua scripts and runs them on Redis, each call at most once.
package script

import (
	"crypto/sha1" //nolint:gosec // Redis names scripts by their SHA-1.
	_ "embed"
	"encoding/hex"
	"io/fs"
	"strings"
)

//go:embed prelude.lua
var prelude string

// Script is Lua source that is ready to run.
type Script struct {
	source, sha string
}

// New returns the prelude followed by source, in which a line "--#include name.lua" stands for the file lua/name.lua in
// the first of the given file systems that has it. A missing file is a mistake in the build, so New panics.
func New(source string, libraries ...fs.FS) *Script {
	source = prelude + expand(source, libraries)
	sum := sha1.Sum([]byte(source)) //nolint:gosec // See the import.
	return &Script{source: source, sha: hex.EncodeToString(sum[:])}
}

// Load is New for the source in the file lua/name.
func Load(name string, libraries ...fs.FS) *Script { return New("--#include "+name, libraries...) }

func expand(source string, libraries []fs.FS) string {
	var out strings.Builder
	for line := range strings.Lines(source) {
		if name, found := strings.CutPrefix(strings.TrimSpace(line), "--#include "); found {
			line = expand(read(name, libraries), libraries) + "\n"
		}
		out.WriteString(line)
	}
	return out.String()
}

func read(name string, libraries []fs.FS) string {
	for _, library := range libraries {
		if text, err := fs.ReadFile(library, "lua/"+name); err == nil {
			return string(text)
		}
	}
	panic("script: no Lua file " + name)
}
