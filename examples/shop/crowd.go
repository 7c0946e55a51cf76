package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	crowdHeader      = "Crowd-Pass"
	crowdConnections = 64
	// The buyers are slow enough to watch.
	arriveEvery, thinkFor = 5 * time.Millisecond, 500 * time.Millisecond
)

// crowd is simulated buyers. They use the API as any client would.
type crowd struct {
	client    *http.Client
	url, pass string
	repeats   atomic.Int64
}

func runCrowd(ctx context.Context, url, pass string, buyers int) crowdReport {
	// A transport of its own takes no proxy from the environment, so the pass goes nowhere but to the shop.
	transport := &http.Transport{MaxConnsPerHost: crowdConnections, MaxIdleConnsPerHost: crowdConnections}
	defer transport.CloseIdleConnections()
	c := &crowd{client: &http.Client{Transport: transport}, url: url, pass: pass}

	outcomes := make([]string, buyers)
	var group sync.WaitGroup
	for i := range buyers {
		group.Go(func() { outcomes[i] = c.visit(ctx, i) })
		sleep(ctx, arriveEvery)
	}
	group.Wait()

	report := crowdReport{Outcomes: map[string]int{}, Repeats: c.repeats.Load()}
	for _, outcome := range outcomes {
		report.Outcomes[outcome]++
	}
	return report
}

// visit plays buyer number n. Every fifth cancels instead of paying, and every third sends each request twice.
func (c *crowd) visit(ctx context.Context, n int) (outcome string) {
	secret := rand.Text()
	step := func(method, action, body string) (refusal string) {
		path := "/api/products/" + onSale + "/orders/1" + action
		answer, refusal := c.send(ctx, secret, method, path, body)
		if refusal != "" || n%3 != 0 {
			return refusal
		}
		c.repeats.Add(1)
		again, refusal := c.send(ctx, secret, method, path, body)
		if refusal == "" && again != answer {
			return "inconsistent"
		}
		return refusal
	}

	if refusal := step(http.MethodPut, "", `{"quantity": 1}`); refusal != "" {
		return refusal
	}
	sleep(ctx, thinkFor)
	if n%5 == 4 {
		return cmp.Or(step(http.MethodPost, "/cancel", ""), "walked_away")
	}
	return cmp.Or(step(http.MethodPost, "/pay", ""), "paid")
}

// send repeats a request until it has a final answer, and returns that with its error code, if any.
func (c *crowd) send(ctx context.Context, secret, method, path, body string) (answer, refusal string) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
		if err != nil {
			break
		}
		request.Header.Set("Authorization", "Bearer "+secret)
		request.Header.Set(crowdHeader, c.pass)
		response, err := c.client.Do(request)
		if err != nil {
			continue
		}
		data, err := io.ReadAll(response.Body)
		response.Body.Close()
		final := response.StatusCode < http.StatusInternalServerError && response.StatusCode != http.StatusTooManyRequests
		var p problem
		if err == nil && final && json.Unmarshal(data, &p) == nil {
			return string(data), p.Code
		}
	}
	return "", "failed"
}
