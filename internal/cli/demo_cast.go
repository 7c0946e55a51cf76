package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// actorProcess is the director's end of an actor. An actor reports once when it is ready, reports what it did on
// each cue, and ends with its input.
type actorProcess struct {
	cmd     *exec.Cmd
	cues    io.Writer
	reports *json.Decoder
}

type troupe []*actorProcess

// cast starts actors in a role, and waits until all are ready. Dismiss them also after an error.
func (d *demo) cast(ctx context.Context, count int, role string) (actors troupe, err error) {
	for range count {
		actor, err := d.startActor(ctx, role)
		if err != nil {
			return actors, err
		}
		actors = append(actors, actor)
	}
	for _, actor := range actors {
		if err := actor.report(new(struct{})); err != nil {
			return actors, err
		}
	}
	return actors, nil
}

func (d *demo) startActor(ctx context.Context, role string) (*actorProcess, error) {
	cmd, err := helperProcess(ctx, actorCommand, role, "--prefix", d.server.prefix, "--max-lease", demoLease.String())
	if err != nil {
		return nil, err
	}
	cmd.Env = append(os.Environ(), urlVariable+"="+d.server.givenURLs()[0]) // not an argument, which ps shows to all
	cmd.Stderr = os.Stderr
	cues, reports, err := startPiped(cmd)
	return &actorProcess{cmd, cues, json.NewDecoder(reports)}, err
}

func (a *actorProcess) pid() int { return a.cmd.Process.Pid }

func (a *actorProcess) cue(c cue) { _ = json.NewEncoder(a.cues).Encode(c) } // report notices an actor that has died

func (a *actorProcess) kill() { _ = a.cmd.Process.Kill() }

func (a *actorProcess) report(into any) error {
	if err := a.reports.Decode(into); err != nil {
		return fmt.Errorf("process %d ended early: %w", a.pid(), err)
	}
	return nil
}

func (t troupe) cue(c cue) {
	for _, actor := range t {
		actor.cue(c)
	}
}

func (t troupe) dismiss() {
	for _, actor := range t {
		actor.kill()
		_ = actor.cmd.Wait()
	}
}
