//go:build allservers

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// object is a JSON object of the W3C WebDriver protocol.
type object = map[string]any

// browser is a headless Chromium that ends with the test.
type browser struct {
	t      *testing.T
	client *http.Client
	url    string
}

func newBrowser(t *testing.T) *browser {
	if os.Getenv("CHROMEDRIVER") == "" {
		t.Fatal("it needs ChromeDriver; run make test-all, or set CHROMEDRIVER=$(scripts/chromium)")
	}
	port, log := redistest.ReservePort(t), new(expect.Log)
	driver := exec.Command(os.Getenv("CHROMEDRIVER"), "--port="+port)
	driver.Stdout = log
	expect.Nil(t, driver.Start())
	b := &browser{t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * redistest.Patience}, "http://127.0.0.1:" + port}
	t.Cleanup(func() {
		_ = driver.Process.Kill()
		_ = driver.Wait() // it reports the kill
	})
	redistest.Eventually(t, "ChromeDriver listens", func() bool { return log.Count("started successfully") > 0 })

	args := []string{
		"--headless", "--hide-scrollbars", "--disable-gpu", "--disable-dev-shm-usage", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // or it does not start
	}
	capabilities := object{"alwaysMatch": object{"goog:chromeOptions": object{"args": args}, "goog:loggingPrefs": object{"browser": "SEVERE"}}}
	b.url += "/session/" + command[struct{ SessionID string }](b, "POST", "/session", object{"capabilities": capabilities}).SessionID
	t.Cleanup(func() { command[struct{}](b, "DELETE", "", object{}) })
	return b
}

func command[T any](b *browser, method, path string, body object) T {
	b.t.Helper()
	response, err := b.client.Do(expect.Must(http.NewRequest(method, b.url+path, bytes.NewReader(expect.Must(json.Marshal(body))))))
	expect.Nil(b.t, err)
	defer response.Body.Close()
	data := expect.Must(io.ReadAll(response.Body))
	var answer struct{ Value T }
	if response.StatusCode != http.StatusOK || json.Unmarshal(data, &answer) != nil {
		b.t.Fatalf("WebDriver: %s %s: %.500s", method, path, data)
	}
	return answer.Value
}

func (b *browser) open(url string) { command[struct{}](b, "POST", "/url", object{"url": url}) }

func (b *browser) resize(width, height int) {
	size := object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}
	command[struct{}](b, "POST", "/goog/cdp/execute", object{"cmd": "Emulation.setDeviceMetricsOverride", "params": size})
}

// eval returns a JavaScript expression's value as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return command[string](b, "POST", "/execute/sync", object{"script": "return String(" + expression + ")", "args": []string{}})
}

// see waits until an element is visible, enabled, and has the text in it.
func (b *browser) see(id, text string) {
	b.t.Helper()
	redistest.Eventually(b.t, "#"+id+" shows "+text, func() bool {
		shown := b.eval(`(e => e.checkVisibility() && !e.disabled ? "^" + e.innerText + "$" : "")(document.getElementById("` + id + `"))`)
		return shown != "" && strings.Contains(shown, text)
	})
}

// use gives an element a command, as a visitor would.
func (b *browser) use(id, action string, body object) {
	b.t.Helper()
	b.see(id, "")
	for _, element := range command[map[string]string](b, "POST", "/element", object{"using": "css selector", "value": "#" + id}) {
		command[struct{}](b, "POST", "/element/"+element+"/"+action, body)
	}
}

func (b *browser) click(id string) {
	b.t.Helper()
	b.use(id, "click", object{})
}
