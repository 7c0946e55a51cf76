package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/core"
)

const (
	firstReport, reportEvery = time.Second, 5 * time.Second
	reportLife               = 3 * reportEvery
)

var reportScript = loadScript("report.lua")

// Report is the Stats of one cache in one process, as it last told Redis. It does so every 5 s.
type Report struct {
	Cache string `json:"cache"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	Stats
}

// storedReport is a Report with a format version. The name is bytes, as JSON would damage one that is not UTF-8.
type storedReport struct {
	Format int    `json:"format"`
	Name   []byte `json:"name"`
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Stats  Stats  `json:"stats"`
}

// reporting is a Cache[V] without its V.
type reporting interface {
	Name() string
	Stats() Stats
}

// reporter tells Redis the Stats of a client's caches, for the Inspector.
type reporter struct {
	client *core.Client

	mu     sync.Mutex
	caches map[string]reporting // by id
}

func (r *reporter) add(id string, c reporting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.caches == nil {
		r.caches = map[string]reporting{}
	}
	r.caches[id] = c
}

func (r *reporter) all() map[string]reporting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.caches)
}

func (r *reporter) run(life *lifetime) {
	if !sleep(life.open, firstReport) {
		return
	}
	for ok := true; ok; ok = sleep(life.open, reportEvery) {
		r.send(life.open, false)
	}
	r.send(life.lingering, true)
}

// send leaves failures alone: reports are only for show, and run out.
func (r *reporter) send(ctx context.Context, withdraw bool) {
	host, _ := os.Hostname()
	call := reportScript.Call([]string{r.client.Settings().Keys.CacheReports()}, 3).Int(reportLife.Milliseconds())
	for id, c := range r.all() {
		var text []byte
		if !withdraw {
			text, _ = json.Marshal(storedReport{1, []byte(c.Name()), host, os.Getpid(), c.Stats()})
		}
		call.Text(id).Text(string(text))
	}
	_ = r.client.Run(ctx, call)
}

// undelivered is the error of a Close that leaves invalidations behind.
func (r *reporter) undelivered() error {
	var errs []error
	for _, c := range r.all() {
		if count := c.Stats().Undelivered; count > 0 {
			errs = append(errs, fmt.Errorf("%w: %d invalidations of cache %q were never delivered; clear it once Redis is back",
				redlatch.ErrUnavailable, count, c.Name()))
		}
	}
	return errors.Join(errs...)
}
