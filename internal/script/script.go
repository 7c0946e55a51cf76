// Package script assembles Lua scripts and runs them on Redis, each call at most once.
package script

import (
	"crypto/sha1" //nolint:gosec // Redis names scripts by their SHA-1.
	_ "embed"
	"encoding/hex"
	"io/fs"
	"regexp"
	"strings"
)

//go:embed prelude.lua
var prelude string

var include = regexp.MustCompile(`(?m)^ *--#include (\S+)$`)

// Script is Lua source that is ready to run.
type Script struct {
	source, sha string
}

// New joins the prelude and the given pieces of Lua into one script.
func New(pieces ...string) *Script {
	source := prelude + strings.Join(pieces, "\n")
	sum := sha1.Sum([]byte(source)) //nolint:gosec // See the import.
	return &Script{source: source, sha: hex.EncodeToString(sum[:])}
}

// Read returns the file lua/name of an embedded file system. A line "--#include other.lua" stands for that file.
// A missing file is a mistake in the build, so Read panics.
func Read(files fs.FS, name string) string {
	text, err := fs.ReadFile(files, "lua/"+name)
	if err != nil {
		panic(err)
	}
	return include.ReplaceAllStringFunc(string(text), func(line string) string {
		return Read(files, include.FindStringSubmatch(line)[1])
	})
}
