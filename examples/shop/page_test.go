//go:build allservers

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
)

// screenshot leaves a picture that `go test -artifacts` keeps.
func (b *browser) screenshot(name string) {
	png := command[[]byte](b, "GET", "/screenshot", object{})
	expect.Nil(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), png, 0o600))
}

// The test is not parallel, because a browser takes all the processors that it finds. In see, ^ and $ mark a text's ends.
func TestPage(t *testing.T) {
	s := newSale(t)
	in, other, b := start(t, s.flags()...), start(t, s.flags("-hold", "1s")...), newBrowser(t)
	b.resize(1040, 800)
	b.open(in.url)
	b.see("name", listings[onSale].Name)
	b.see("free", "^200$")
	b.screenshot("new")

	// An order is cancelled by a visitor whose clock is an hour ahead, and another outlasts a reload.
	b.eval("Date.now = () => new Date().getTime() + 3600e3")
	b.click("buy")
	b.see("held", "^1$")
	b.see("countdown", "Held for")
	expect.Equal(t, "the hold looks over", b.eval(`document.getElementById("countdown").innerText.includes(" 0 s")`), "false")
	b.click("cancel")
	b.see("status", "Cancelled")
	b.click("buy")
	b.see("countdown", "Held for")
	b.open(in.url)
	b.click("pay")
	b.see("status", "Paid")
	b.see("feed", "bought 1")

	// An order on another instance shows here.
	ann := newBuyer()
	ann.buy(other, "a", 2).want(t, "ok")
	b.see("feed", "let go of 2")

	// The limit.
	b.click("buy")
	b.click("pay")
	b.see("sold", "^2$")
	b.click("buy")
	b.see("status", "limit")
	b.click("forget")
	b.click("buy")
	b.click("pay")
	b.see("status", "Paid")

	// A crowd, and stock to go again.
	b.click("crowd")
	b.see("verdict", "agree")
	b.see("outcomes", "found it sold out")
	b.screenshot("crowd")
	for outcome := "ok"; outcome == "ok"; { // the last to cancel may have left a few
		outcome = newBuyer().buy(in, "a", 1).outcome
	}
	b.see("free", "^0$")
	expect.Equal(t, "the button", b.eval(`[document.getElementById("buy").disabled, document.getElementById("buy").innerText]`), "true,Sold out")
	b.click("restock")
	b.see("free", "^200$")

	// A visitor's text stays text.
	const markup = `<img src="x"><b>Ås</b> & co`
	b.use("town", "clear", object{})
	b.use("town", "value", object{"text": markup})
	b.see("estimate", "Reaches "+markup+" in")

	// The breaker.
	b.click("failing")
	b.see("breaker", "Breaker open")
	b.see("estimate", "Usually")
	b.click("failing")
	b.see("estimate", "Reaches")

	// On a phone, a hold that runs out.
	b.resize(360, 1400)
	b.open(other.url)
	b.click("buy")
	b.see("status", "ran out")
	b.screenshot("phone")
	expect.Equal(t, "the page scrolls sideways", b.eval("document.documentElement.scrollWidth > innerWidth"), "false")

	for _, entry := range command[[]struct{ Message string }](b, "POST", "/se/log", object{"type": "browser"}) {
		if !strings.Contains(entry.Message, "status of 409") { // the buyer's limit
			t.Errorf("the console has: %s", entry.Message)
		}
	}
}
