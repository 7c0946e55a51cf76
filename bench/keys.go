package main

import "strconv"

const keyPrefix = "user:"

func keyOf(id int) string {
	var text [32]byte
	return string(strconv.AppendInt(append(text[:0], keyPrefix...), int64(id), 10))
}

func idOf(key string) (int, error) { return strconv.Atoi(key[len(keyPrefix):]) }

// keysUpTo returns the keys of the ids below count, so that no timed call has to make one.
func keysUpTo(count int) []string {
	keys := make([]string, count)
	for id := range keys {
		keys[id] = keyOf(id)
	}
	return keys
}

// newID returns an id that no other call of a table has, and that lies above all that are prepared.
func newID(goroutine, pass, i int) int { return ((pass+1)<<10+goroutine)<<24 + i }
