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
	Mode    string  `json:"mode"`
	Weight  int64   `json:"weight,omitempty"`
	Permits int64   `json:"permits,omitempty"`
}

func newOwnerView(o lock.Owner, share lock.Share, age time.Duration, waiting int) ownerView {
	v := ownerView{
		Host: o.Host, PID: o.PID, Label: o.Label, Age: toSeconds(age), Waiting: waiting,
		Mode: "exclusive", Weight: share.Weight, Permits: share.Permits,
	}
	if share.Read {
		v.Mode = "read"
	} else if share.Permits > 0 {
		v.Mode = "permits"
	}
	return v
}

func (o ownerView) modeCell() string {
	if o.Permits > 0 {
		return fmt.Sprintf("%d of %s", o.Weight, counted(o.Permits, "permit"))
	}
	return o.Mode
}

func (o ownerView) columns() string {
	return fmt.Sprintf("%s\t%d\t%s\t%v", cell(o.Host), o.PID, cell(o.Label), o.Age)
}

type holderView struct {
	ownerView
	Token     int64   `json:"token"`
	Remaining seconds `json:"lease_left_seconds"`
	Revoked   bool    `json:"revoked"`
	Kept      bool    `json:"kept"`
}

func newHolderView(h *lock.Holder) *holderView {
	if h == nil || h.Token == 0 {
		return nil
	}
	return &holderView{newOwnerView(h.Owner, h.Share, h.Age, h.Waiting), h.Token, toSeconds(h.Remaining), h.Revoked, h.Kept}
}

func newSharerViews(sharers []lock.Holder) []holderView {
	views := []holderView{}
	for _, h := range sharers {
		views = append(views, *newHolderView(&h))
	}
	return views
}

func (h holderView) role() string {
	switch {
	case h.Revoked:
		return "revoked"
	case h.Kept:
		return "kept"
	}
	return "holder"
}

// allHolders returns the exclusive holder, or else the sharers.
func allHolders(holder *holderView, sharers []holderView) []holderView {
	if holder != nil {
		return []holderView{*holder}
	}
	return sharers
}

type lockView struct {
	Name      string       `json:"name"`
	NameBytes []byte       `json:"name_base64,omitempty"`
	State     string       `json:"state"`
	Pause     seconds      `json:"pause_seconds"`
	Holder    *holderView  `json:"holder"`
	Sharers   []holderView `json:"sharers"`
	Waiters   []ownerView  `json:"waiters"`
}

func newLockView(s lock.Status) lockView {
	v := lockView{
		Name: s.Name, NameBytes: exactBytes(s.Name), State: "free",
		Pause: toSeconds(s.Pause), Holder: newHolderView(s.Holder), Sharers: newSharerViews(s.Sharers), Waiters: []ownerView{},
	}
	for _, w := range s.Waiters {
		v.Waiters = append(v.Waiters, newOwnerView(w.Owner, w.Share, w.Age, w.Waiting))
	}
	roles := map[string]bool{}
	for _, h := range allHolders(v.Holder, v.Sharers) {
		roles[h.role()] = true
	}
	switch {
	case s.Damaged:
		v.State = "damaged"
	case roles["holder"] && s.Holder == nil:
		v.State = "shared"
	case roles["holder"]:
		v.State = "held"
	case roles["revoked"]:
		v.State = "revoked"
	case roles["kept"]:
		v.State = "kept"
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
	holders := allHolders(v.Holder, v.Sharers)
	if len(holders)+len(v.Waiters) > 0 {
		lines = append(lines, "", "ROLE\tMODE\tHOST\tPID\tLABEL\tAGE\tWAITING\tTOKEN\tLEASE LEFT")
	}
	for _, h := range holders {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%d\t%d\t%v", h.role(), h.modeCell(), h.columns(), h.Waiting, h.Token, h.Remaining))
	}
	for i, w := range v.Waiters {
		lines = append(lines, fmt.Sprintf("waiter %d\t%s\t%s\t%d\t-\t-", i+1, w.modeCell(), w.columns(), w.Waiting))
	}
	return lines
}

type listView []lockView

func (list listView) text() []string {
	if len(list) == 0 {
		return []string{"No lock is held or waited for."}
	}
	lines := []string{"NAME\tSTATE\tHOLDERS\tHOST\tPID\tLABEL\tAGE\tTOKEN\tWAITING"}
	for _, v := range list {
		holder, waiting := "0\t-\t-\t-\t-\t-", 0
		if holders := allHolders(v.Holder, v.Sharers); len(holders) > 0 {
			oldest := holders[0]
			holder, waiting = fmt.Sprintf("%s\t%s\t%d", holdersCell(holders), oldest.columns(), oldest.Token), oldest.Waiting
		}
		for _, w := range v.Waiters {
			waiting += w.Waiting
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%d", cell(v.Name), v.State, holder, waiting))
	}
	return lines
}

// holdersCell sums up those who hold one lock, who all have the same mode.
func holdersCell(holders []holderView) string {
	sum := holders[0].ownerView
	for _, h := range holders[1:] {
		sum.Weight += h.Weight
	}
	switch sum.Mode {
	case "read":
		return counted(len(holders), "reader")
	case "permits":
		return sum.modeCell()
	}
	return "1"
}

type releaseView struct {
	Name    string       `json:"name"`
	Holder  *holderView  `json:"holder"`
	Sharers []holderView `json:"sharers"`
}

func (v releaseView) text() (lines []string) {
	for _, h := range allHolders(v.Holder, v.Sharers) {
		lines = append(lines, fmt.Sprintf("Released %s from process %d on %s (token %d).", cell(v.Name), h.PID, cell(h.Host), h.Token))
	}
	if lines == nil {
		return []string{"Removed the damaged record of " + cell(v.Name) + "."}
	}
	return lines
}
