//go:build !linux

package main

import "time"

func newSleeper(*harness) func(time.Duration) { return time.Sleep }
