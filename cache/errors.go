package cache

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that the key does not exist. A loader returns it, wrapped or not, to have the absence cached.
	ErrNotFound = errors.New("cache: not found")

	// ErrNotCached is what Peek returns for a key of which the cache knows nothing.
	ErrNotCached = errors.New("cache: not cached")

	// ErrOverloaded means that Config.MaxLoads loads were running for all of Config.LoadWait. The loader was not called.
	ErrOverloaded = errors.New("cache: too many loads are running")

	// ErrLoadFailed means that the load which this call waited for has panicked or timed out, or has failed in another
	// process. A loader's own error reaches the callers in its process as it is.
	ErrLoadFailed = errors.New("cache: the load failed")

	// ErrNotInvalidated marks the error of a Write whose function has run, and whose invalidation is not confirmed.
	ErrNotInvalidated = errors.New("cache: the write has run, but its keys may still be cached")

	// ErrTooLarge is what Set returns for a value above Config.MaxValueBytes. The older value has been invalidated.
	ErrTooLarge = errors.New("cache: the value is too large")
)

// Limits on input. Any bytes will do for a name, a key or a tag, but none may be empty.
const (
	// MaxNameLength is the most bytes that a cache's name may have.
	MaxNameLength = 256
	// MaxKeyLength is the most bytes that a key or a tag may have.
	MaxKeyLength = 4096
	// MaxKeys is the most keys or tags that one call may name.
	MaxKeys = 100_000
	// MaxTags is the most tags that one value may have.
	MaxTags = 64
)

func checkLength(what, text string, limit int) error {
	if text == "" {
		return fmt.Errorf("cache: a %s is empty", what)
	}
	if len(text) > limit {
		return fmt.Errorf("cache: a %s has %d bytes; use at most %d, or a hash of it", what, len(text), limit)
	}
	return nil
}

// checkAll checks keys or tags.
func checkAll(what string, texts []string, most int) error {
	if len(texts) > most {
		return fmt.Errorf("cache: %d %ss at once; use at most %d", len(texts), what, most)
	}
	for _, text := range texts {
		if err := checkLength(what, text, MaxKeyLength); err != nil {
			return err
		}
	}
	return nil
}
