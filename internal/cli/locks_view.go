package cli

import (
	"fmt"
	"time"

	"github.com/redlatch/redlatch/lock"
)

type ownerView struct {
	Host    string  `json:"host"`
	PID     int     `json:"pid"`
	Label   string  `json:"label"`
	Age     seconds `json:"age_seconds"`
	Waiting int     `json:"goroutines_waiting"`
}

func newOwnerView(o lock.Owner, age time.Duration, waiting int) ownerView {
	return ownerView{Host: o.Host, PID: o.PID, Label: o.Label, Age: toSeconds(age), Waiting: waiting}
}

func (o ownerView) columns() string {
	return fmt.Sprintf("%s\t%d\t%s\t%v", cell(o.Host), o.PID, cell(o.Label), o.Age)
}

type holderView struct {
	ownerView
	Token     int64   `json:"token"`
	Remaining seconds `json:"lease_left_seconds"`
	Revoked   bool    `json:"revoked"`
}

func newHolderView(h *lock.Holder) *holderView {
	if h == nil || h.Token == 0 {
		return nil
	}
	return &holderView{newOwnerView(h.Owner, h.Age, h.Waiting), h.Token, toSeconds(h.Remaining), h.Revoked}
}

type lockView struct {
	Name      string      `json:"name"`
	NameBytes []byte      `json:"name_base64,omitempty"`
	State     string      `json:"state"`
	Pause     seconds     `json:"pause_seconds"`
	Holder    *holderView `json:"holder"`
	Waiters   []ownerView `json:"waiters"`
}

func newLockView(s lock.Status) lockView {
	v := lockView{
		Name: s.Name, NameBytes: exactBytes(s.Name), State: "free",
		Pause: toSeconds(s.Pause), Holder: newHolderView(s.Holder), Waiters: []ownerView{},
	}
	for _, w := range s.Waiters {
		v.Waiters = append(v.Waiters, newOwnerView(w.Owner, w.Age, w.Waiting))
	}
	switch {
	case s.Damaged:
		v.State = "damaged"
	case s.Holder != nil && s.Holder.Revoked:
		v.State = "revoked"
	case s.Holder != nil:
		v.State = "held"
	case s.Pause > 0:
		v.State = "paused"
	}
	return v
}

func (v lockView) text() []string {
	lines := []string{cell(v.Name) + " is " + v.State + "."}
	if v.Pause > 0 {
		lines = append(lines, fmt.Sprintf("Redis may have lost data, so no new lock is granted for another %v.", v.Pause))
	}
	if v.Holder != nil || len(v.Waiters) > 0 {
		lines = append(lines, "", "ROLE\tHOST\tPID\tLABEL\tAGE\tWAITING\tTOKEN\tLEASE LEFT")
	}
	if h := v.Holder; h != nil {
		lines = append(lines, fmt.Sprintf("holder\t%s\t%d\t%d\t%v", h.columns(), h.Waiting, h.Token, h.Remaining))
	}
	for i, w := range v.Waiters {
		lines = append(lines, fmt.Sprintf("waiter %d\t%s\t%d\t-\t-", i+1, w.columns(), w.Waiting))
	}
	return lines
}

type listView []lockView

func (list listView) text() []string {
	if len(list) == 0 {
		return []string{"No lock is held or waited for."}
	}
	lines := []string{"NAME\tSTATE\tHOST\tPID\tLABEL\tAGE\tTOKEN\tWAITING"}
	for _, v := range list {
		holder, waiting := "-\t-\t-\t-\t-", 0
		if h := v.Holder; h != nil {
			holder, waiting = fmt.Sprintf("%s\t%d", h.columns(), h.Token), h.Waiting
		}
		for _, w := range v.Waiters {
			waiting += w.Waiting
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%d", cell(v.Name), v.State, holder, waiting))
	}
	return lines
}

type releaseView struct {
	Name   string      `json:"name"`
	Holder *holderView `json:"holder"`
}

func (v releaseView) text() []string {
	if v.Holder == nil {
		return []string{"Removed the damaged record of " + cell(v.Name) + "."}
	}
	return []string{fmt.Sprintf("Released %s from process %d on %s (token %d).", cell(v.Name), v.Holder.PID, cell(v.Holder.Host), v.Holder.Token)}
}
