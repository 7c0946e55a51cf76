package main

import (
	"bufio"
	_ "embed"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed java/RedissonBench.java
var javaSource []byte

// jvm is the one Java process of a run. java/RedissonBench.java describes what is said to it.
type jvm struct {
	h   *harness
	in  *bufio.Writer // nil until it is first needed
	out *bufio.Reader
}

func newJVM(h *harness) *jvm { return &jvm{h: h} }

func (j *jvm) start() error {
	jars := filepath.Join(os.Getenv("REDISSON_JARS"), "new")
	if found, _ := filepath.Glob(filepath.Join(jars, "redisson-*.jar")); len(found) == 0 {
		return fmt.Errorf("REDISSON_JARS is %q, which has no new/redisson-*.jar; set it to what scripts/redisson prints", os.Getenv("REDISSON_JARS"))
	}
	dir := j.h.TempDir()
	source, classes := filepath.Join(dir, "RedissonBench.java"), dir+string(os.PathListSeparator)+filepath.Join(jars, "*")
	if err := os.WriteFile(source, javaSource, 0o600); err != nil {
		return err
	}
	if output, err := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", classes, source).CombinedOutput(); err != nil {
		return fmt.Errorf("javac: %w\n%s", err, output)
	}

	// The collector for throughput, on a heap that never has to grow.
	cmd := exec.Command("java", "-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-Dslf4j.internal.verbosity=ERROR", "-cp", classes, "RedissonBench")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	j.h.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	j.in, j.out = bufio.NewWriter(stdin), bufio.NewReader(stdout)
	return nil
}

// ready hands Redisson the steps of a pass.
func (j *jvm) ready(kind string, setup redissonSetup, addr string, l locking, pass int) (timed, error) {
	if j.in == nil {
		if err := j.start(); err != nil {
			return nil, err
		}
	}
	fmt.Fprintln(j.in, kind, setup.async, l.clients, l.callers(), l.room(), l.held.Nanoseconds(), addr,
		setup.pool, setup.nettyThreads, setup.lease.Nanoseconds())
	for caller := range l.callers() {
		for _, s := range l.steps(caller, pass) {
			mode := "x"
			if s.shared {
				mode = "s"
			}
			fmt.Fprintf(j.in, "%s,%s ", mode, strings.Join(s.names, ","))
		}
		fmt.Fprintln(j.in)
	}
	if answer, err := j.answer(); err != nil {
		return nil, err
	} else if answer != "ready\n" {
		return nil, fmt.Errorf("the JVM said %q", answer)
	}
	return func(length time.Duration) (outcome, error) { return j.run(l.callers(), length) }, nil
}

func (j *jvm) run(callers int, length time.Duration) (outcome, error) {
	fmt.Fprintln(j.in, length.Nanoseconds(), overtime.Nanoseconds())
	o, overlapped := outcome{mallocs: math.NaN()}, false
	line, err := j.answer()
	if err == nil {
		_, err = fmt.Sscan(line, &overlapped, &o.compiling)
	}
	for err == nil && len(o.tallies) < callers {
		var t tally
		if line, err = j.answer(); err == nil {
			t, err = parseTally(line)
		}
		o.tallies = append(o.tallies, &t)
	}
	if err == nil && overlapped {
		err = errOverlap
	}
	return o, err
}

// answer sends what has been written, and reads a line.
func (j *jvm) answer() (line string, err error) {
	if err = j.in.Flush(); err == nil {
		line, err = j.out.ReadString('\n')
	}
	if err != nil {
		return "", fmt.Errorf("the JVM has ended: %w", err)
	}
	return line, nil
}

func parseTally(line string) (t tally, err error) {
	if _, err := fmt.Sscan(line, &t.inTime, &t.partly, &t.failures); err != nil {
		return t, fmt.Errorf("the JVM said %q: %w", line, err)
	}
	for _, word := range strings.Fields(line)[3:] {
		nanoseconds, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return t, err
		}
		t.times = append(t.times, time.Duration(nanoseconds))
	}
	return t, nil
}
