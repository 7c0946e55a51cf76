package queue

import (
	"slices"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/backoff"
	"github.com/redlatch/redlatch/internal/lease"
)

// An idle worker asks this often, with hints and without.
const pollHinted, pollUnhinted = 2 * time.Second, 500 * time.Millisecond

// poller fetches a worker's jobs and renews its lease, one request at a time. It fetches only what can start at once, so
// no job waits in one process while another is idle, or loses an attempt to a crash without having run.
type poller struct {
	*worker
	pause   backoff.Pause
	lapse   *time.Timer   // ends the handlers' contexts, whatever the poller is waiting for
	fetchAt lease.Instant // when to ask for jobs, given room
	auditAt lease.Instant // when to ask in any case, and to compare held with what Redis has
	failing bool
}

// grant is a reply of poll.lua.
type grant struct {
	wait  time.Duration // until there may be more to do; negative if not known
	owned map[claim]bool
	jobs  []*delivery
}

func newPoller(w *worker) *poller { return &poller{worker: w, pause: w.newPause()} }

// newPause spaces out the tries at a failed request, several to a lease.
func (w *worker) newPause() backoff.Pause {
	return backoff.Pause{First: 20 * time.Millisecond, Longest: min(time.Second, w.config.Lease/10)}
}

func (p *poller) run() {
	p.lapse = time.AfterFunc(p.config.Lease, func() { p.cancelAll(ErrLost) })
	defer p.lapse.Stop()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for p.life.Err() == nil {
		next := p.auditAt
		p.mu.Lock()
		if p.room() > 0 {
			next = min(next, p.fetchAt)
		}
		p.mu.Unlock()
		if wait := next.Sub(lease.Now()); wait > 0 {
			timer.Reset(wait)
			select {
			case <-p.hint:
				p.fetchAt = 0
			case <-p.freed:
			case <-timer.C:
			case <-p.life.Done():
			}
		} else if err := p.poll(); err != nil {
			p.backOff(err)
		}
	}
}

// room is how many jobs the worker can start. Those whose verdicts are on their way are bounded too. It needs p.mu.
func (p *poller) room() int {
	if p.unsure || !p.mayStart() {
		return 0
	}
	return max(min(p.config.Concurrency-p.running, 2*p.config.Concurrency-len(p.held)), 0)
}

func (p *poller) backOff(err error) {
	if p.passing(err) && !moving(err) && !p.failing {
		p.failing = true
		p.engine.client.Settings().Logger.Warn("queue: a worker cannot reach Redis, and keeps trying", "queue", p.name, "error", err)
	}
	p.auditAt = 0
	p.pause.Wait(p.life)
}

func (p *poller) poll() error {
	var room int
	var wasUnsure, holding, takesSuspect bool
	p.update(func() {
		room, wasUnsure, holding, takesSuspect = p.room(), p.unsure, p.unsure || len(p.held) > 0, p.suspects == 0
		p.unsure = p.unsure || room > 0
	})
	term := lease.Term{Sent: lease.Now(), Length: p.config.Lease}
	audit := term.Sent >= p.auditAt

	ctx, cancel := p.patience()
	defer cancel()
	texts, err := p.store.run(ctx, pollScript, p.consumer, micros(term.Length), strconv.Itoa(p.config.MaxAttempts),
		strconv.Itoa(room), flag(holding), flag(audit), flag(takesSuspect))
	if err != nil {
		if !mayHaveRun(err) {
			p.update(func() { p.unsure = wasUnsure })
		}
		return err
	}
	g, err := parseGrant(texts)
	if err != nil {
		return err
	}

	p.update(func() {
		p.lapse.Reset(term.TrustedUntil().Sub(lease.Now()))
		if audit {
			p.reconcile(g.owned)
		}
		for _, d := range g.jobs {
			p.admit(d, p.mayStart())
		}
		p.unsure = false
	})
	p.pause.Reset()
	p.failing = false
	if audit {
		p.auditAt = term.RenewAt()
	}
	if room > 0 || g.wait == 0 {
		p.fetchAt = lease.Now().Add(p.idleFor(g.wait))
	}
	return nil
}

func (p *poller) idleFor(wait time.Duration) time.Duration {
	longest := pollUnhinted
	if p.engine.hinted.Load() {
		longest = pollHinted
	}
	if wait < 0 {
		return longest
	}
	return min(wait, longest)
}

// reconcile cancels the jobs that Redis no longer has under this worker, and gives back those that never arrived.
// It needs p.mu.
func (p *poller) reconcile(owned map[claim]bool) {
	for c, d := range p.held {
		if !owned[c] {
			d.cancel(ErrLost)
		}
	}
	for c := range owned {
		if p.held[c] == nil {
			p.admit(&delivery{claim: c}, false)
		}
	}
}

func parseGrant(texts []string) (g grant, err error) {
	var wait, suspects, audited int64
	if numbers(texts, &wait, &suspects, &audited) != nil {
		return g, errReply
	}
	texts = texts[3:]
	if rest := int64(len(texts)) - audited; audited < 0 || audited%2 != 0 || rest < 0 || rest%4 != 0 {
		return g, errReply
	}
	g = grant{wait: time.Duration(wait) * time.Microsecond, owned: make(map[claim]bool, audited/2)}
	for row := range slices.Chunk(texts[:audited], 2) {
		g.owned[claim{row[0], row[1]}] = true
	}
	for row := range slices.Chunk(texts[audited:], 4) {
		g.jobs = append(g.jobs, &delivery{claim: claim{row[0], row[1]}, id: row[2], payload: row[3], suspect: int64(len(g.jobs)) < suspects})
	}
	return g, nil
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}
