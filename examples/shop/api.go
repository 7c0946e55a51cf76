package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/stock"
)

// problem is an error as the API sends it. Programs go by the code, and the page shows the message.
type problem struct {
	status  int
	Code    string `json:"error"`
	Message string `json:"message"`
}

var (
	errNoBuyer  = problem{http.StatusUnauthorized, "no_buyer", fmt.Sprintf("Send Authorization: Bearer, with a secret of %d or more characters.", minSecret)}
	errForeign  = problem{http.StatusForbidden, "cross_origin", "Requests from other sites are refused."}
	errCrowded  = problem{http.StatusConflict, "crowd_running", "A crowd is in the shop already."}
	errTooLarge = problem{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("A body may have up to %d bytes.", maxBody)}
	errHost     = problem{http.StatusMisdirectedRequest, "unknown_host", "The shop answers to this host name only if -host names it."}
	errLimited  = problem{http.StatusTooManyRequests, "rate_limited", "Too many requests. Wait a moment."}
	errTryAgain = problem{http.StatusServiceUnavailable, "try_again", "The outcome is not known yet. Repeat the request."}
)

// refusals are the library's final answers.
var refusals = map[error]problem{
	cache.ErrNotFound:   {http.StatusNotFound, "no_product", "There is no such product."},
	stock.ErrNoItem:     {http.StatusNotFound, "no_product", "The product has been withdrawn."},
	stock.ErrNoOrder:    {http.StatusNotFound, "no_order", "You have no such order."},
	stock.ErrSoldOut:    {http.StatusConflict, "sold_out", "Sold out."},
	stock.ErrNotOpen:    {http.StatusConflict, "not_open", "The sale has not opened."},
	stock.ErrEnded:      {http.StatusConflict, "not_open", "The sale has ended."},
	stock.ErrBuyerLimit: {http.StatusConflict, "buyer_limit", "That would pass the limit for one buyer."},
	stock.ErrConflict:   {http.StatusConflict, "conflict", "That id was used with another quantity."},
	stock.ErrSold:       {http.StatusConflict, "paid", "The order is paid for, and cannot be cancelled."},
	stock.ErrExpired:    {http.StatusGone, "expired", "The hold ran out before payment."},
	stock.ErrCancelled:  {http.StatusGone, "cancelled", "The order was cancelled."},
}

func invalid(format string, args ...any) problem {
	return problem{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

// problemOf takes any error that it does not know for an unknown outcome, whose details are for the log only.
func problemOf(err error) problem {
	if p, ok := errors.AsType[problem](err); ok {
		return p
	}
	if !errors.Is(err, stock.ErrUnknownOutcome) {
		for refusal, p := range refusals {
			if errors.Is(err, refusal) {
				return p
			}
		}
		if errors.Is(err, stock.ErrInvalid) {
			return invalid("%s", strings.TrimPrefix(err.Error(), stock.ErrInvalid.Error()+": "))
		}
	}
	if !errors.Is(err, context.Canceled) {
		warn("a request failed", err)
	}
	return errTryAgain
}

func (p problem) Error() string { return p.Message }

func (p problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	switch p {
	case errTryAgain:
		w.Header().Set("Retry-After", "1")
	case errNoBuyer:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	respond(w, p.status, p)
}

// endpoint makes a handler that answers in JSON.
func endpoint[T any](answer func(*http.Request) (T, error)) http.Handler {
	return endpointWithin(requestTimeout, answer)
}

func endpointWithin[T any](timeout time.Duration, answer func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout + writeTime)) // else the server's holds
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		if body, err := answer(r.WithContext(ctx)); err != nil {
			problemOf(err).ServeHTTP(w, r)
		} else {
			respond(w, http.StatusOK, body)
		}
	})
}

func respond[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func decode[T any](r *http.Request) (body T, err error) {
	data, err := io.ReadAll(r.Body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, errTooLarge
	}
	if err == nil {
		err = json.Unmarshal(data, new(json.RawMessage)) // unlike a Decoder, it refuses a second value
	}
	if err == nil {
		strict := json.NewDecoder(bytes.NewReader(data))
		strict.DisallowUnknownFields()
		err = strict.Decode(&body)
	}
	if err != nil {
		return body, invalid("the body is not the JSON that was expected: %v", err)
	}
	return body, nil
}
