package queue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"unicode/utf8"
)

var (
	errNotUTF8 = errors.New("it holds a string that is not valid UTF-8, which JSON would change; use a []byte")
	errRounded = errors.New("it holds a large number in an interface value, which JSON would round; give the field a type")

	// replaced is how encoding/json writes an invalid byte. It writes a real U+FFFD as it is.
	replaced = []byte(`\ufffd`)
	// longNumber matches every integer that a float64 cannot hold.
	longNumber = regexp.MustCompile(`\d{16}`)
)

// encodePayload returns a payload's JSON, unless a handler would get other text or numbers from it. loose says that T has
// room for interface values.
func encodePayload[T any](payload *T, loose bool) ([]byte, error) {
	text, err := json.Marshal(payload)
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxPayloadSize:
		return nil, fmt.Errorf("its JSON has %d bytes, and the limit is %d; store it elsewhere and enqueue a reference", len(text), MaxPayloadSize)
	case !utf8.Valid(text):
		return nil, errNotUTF8
	}
	mayRound := loose && longNumber.Match(text)
	if !mayRound && !bytes.Contains(text, replaced) {
		return text, nil
	}

	// Either sign can be innocent, so see what a handler would get.
	var decoded T
	if err := json.Unmarshal(text, &decoded); err != nil {
		return nil, err
	}
	again, err := json.Marshal(&decoded)
	switch {
	case err != nil:
		return nil, err
	case bytes.Count(again, replaced) < bytes.Count(text, replaced):
		return nil, errNotUTF8
	case mayRound && !reflect.DeepEqual(exactTree(text), exactTree(again)):
		return nil, errRounded
	}
	return text, nil
}

// exactTree parses valid JSON, and keeps its numbers as text.
func exactTree(text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree)
	return tree
}

// holdsInterface reports whether a value of t can have an interface value in it, where JSON makes each number a float64.
func holdsInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsInterface(field.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

func decodePayload[T any](text string) (payload T, err error) {
	if err := json.Unmarshal([]byte(text), &payload); err != nil {
		return payload, fmt.Errorf("queue: the payload cannot be decoded: %w", err)
	}
	return payload, nil
}
