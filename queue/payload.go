package queue

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"regexp"
)

var (
	errNotUTF8 = errors.New("it holds a string that is not valid UTF-8, which JSON would change; use a []byte")
	errRounded = errors.New("it holds a large number in an interface value, which JSON would round; give the field a type")

	// exactText is encoding/json's format, but refuses invalid UTF-8 instead of replacing it.
	exactText = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))
	// longNumber matches every integer that a float64 cannot hold.
	longNumber = regexp.MustCompile(`\d{16}`)
)

// encodePayload returns a payload's JSON, unless a handler would get other text or numbers from it. loose says that T has
// room for interface values.
func encodePayload[T any](payload *T, loose bool) ([]byte, error) {
	text, err := jsonv2.Marshal(payload, exactText)
	switch {
	case err != nil:
		_, otherwise := json.Marshal(payload)
		return nil, cmp.Or(otherwise, errNotUTF8)
	case len(text) > MaxPayloadSize:
		return nil, fmt.Errorf("its JSON has %d bytes, and the limit is %d; store it elsewhere and enqueue a reference", len(text), MaxPayloadSize)
	case !loose || !longNumber.Match(text):
		return text, nil
	}

	// The digits can be innocent, so see what a handler would get.
	var decoded T
	if err := json.Unmarshal(text, &decoded); err != nil {
		return nil, err
	}
	again, err := json.Marshal(&decoded)
	switch {
	case err != nil:
		return nil, err
	case !reflect.DeepEqual(exactTree(text), exactTree(again)):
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
