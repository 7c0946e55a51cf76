// Command redlatch runs commands under a distributed lock, shows and releases locks, looks into caches, manages stock,
// and has a demo. Run "redlatch --help", or see docs/command.md.
package main

import (
	"os"

	"github.com/redlatch/redlatch/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
