package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/redlatch/redlatch/cache"
)

// shownBytes keeps a large value from pushing the rest off the screen.
const shownBytes = 1024

func newCacheGet(server *serverFlags, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME KEY",
		Short: "Show what Redis holds for a key",
		Long: `Show what Redis holds for a key. Nothing is loaded.

The value is the bytes that the cache's codec wrote: binary, for the default codec.
The exit code is 3 if the key is not cached, and with --raw 4 if it is cached as absent.`,
	}
	raw := cmd.Flags().Bool("raw", false, "write only the value's bytes")
	cmd.Args = cobra.MatchAll(cobra.ExactArgs(2), func(*cobra.Command, []string) error {
		if *raw && *asJSON {
			return errors.New("give --raw or --json, not both")
		}
		return nil
	})
	cmd.RunE = action(exitFailed, func(cmd *cobra.Command, args []string) error {
		return inspect(cmd.Context(), server, newCaches, func(c caches) error {
			v, err := c.entry(cmd.Context(), args[0], args[1])
			switch {
			case err != nil:
				return err
			case *raw:
				return v.writeRaw(os.Stdout)
			}
			return render(os.Stdout, v, *asJSON)
		})
	})
	return cmd
}

func (c caches) entry(ctx context.Context, name, key string) (entryView, error) {
	if err := c.mustHave(ctx, name); err != nil {
		return entryView{}, err
	}
	entry, err := c.Show(ctx, name, key)
	if errors.Is(err, cache.ErrNotCached) {
		err = &exitError{exitNotCached, fmt.Errorf("%q is not cached in %q", key, name)}
	}
	return newEntryView(name, key, entry), err
}

const stateFound, stateAbsent = "found", "absent"

type entryView struct {
	Name          string  `json:"name"`
	NameBytes     []byte  `json:"name_base64,omitempty"`
	Key           string  `json:"key"`
	KeyBytes      []byte  `json:"key_base64,omitempty"`
	RedisKey      string  `json:"redis_key"`
	RedisKeyBytes []byte  `json:"redis_key_base64,omitempty"`
	State         string  `json:"state"`
	Age           seconds `json:"age_seconds"`
	ExpiresIn     seconds `json:"expires_in_seconds"`
	ValueBytes    int     `json:"value_bytes"`
	StoredBytes   int     `json:"stored_bytes"`
	Tags          int     `json:"tags"`
	Value         []byte  `json:"value_base64,omitempty"`
	Text          string  `json:"value,omitempty"` // only of text
}

func newEntryView(name, key string, e cache.Entry) entryView {
	v := entryView{
		Name: name, Key: key, RedisKey: e.RedisKey, State: stateFound, Age: toSeconds(e.Age), ExpiresIn: toSeconds(e.ExpiresIn),
		NameBytes: exactBytes(name), KeyBytes: exactBytes(key), RedisKeyBytes: exactBytes(e.RedisKey),
		ValueBytes: len(e.Value), StoredBytes: e.StoredBytes, Tags: e.Tags, Value: e.Value,
	}
	if e.Absent {
		v.State = stateAbsent
	}
	if isText(e.Value) {
		v.Text = string(e.Value)
	}
	return v
}

// isText reports whether a terminal would only show the bytes.
func isText(value []byte) bool {
	return utf8.Valid(value) && !bytes.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) && r != '\n' && r != '\t' })
}

// oneLine quotes all but a single line of text.
func oneLine(value string) string {
	if value == "" || !isText([]byte(value)) || strings.ContainsAny(value, "\n\t") {
		return strconv.Quote(value)
	}
	return value
}

func (v entryView) text() []string {
	state, expiry := "is cached in %s.", fmt.Sprintf("in %v", v.ExpiresIn)
	if v.State == stateAbsent {
		state = "is cached in %s as absent."
	}
	if v.ExpiresIn < 0 {
		expiry = fmt.Sprintf("%v ago; kept in case its load fails", -v.ExpiresIn)
	}
	lines := []string{
		cell(v.Key) + " " + fmt.Sprintf(state, cell(v.Name)),
		"",
		fmt.Sprintf("Age\t%v", v.Age),
		"Expiry\t" + expiry,
		"Redis key\t" + oneLine(v.RedisKey),
		"Stored size\t" + size(int64(v.StoredBytes)),
	}
	if v.State == stateAbsent {
		return lines
	}
	return append(lines, fmt.Sprintf("Tags\t%d", v.Tags), "Value size\t"+size(int64(v.ValueBytes)), "Value\t"+v.excerpt())
}

func (v entryView) excerpt() string {
	if len(v.Value) <= shownBytes {
		return oneLine(string(v.Value))
	}
	start := string(v.Value[:shownBytes])
	if v.Text != "" {
		start = strings.ToValidUTF8(start, "") // the cut may split a character
	}
	return oneLine(start) + "… (--raw writes it all)"
}

func (v entryView) writeRaw(out *os.File) error {
	switch {
	case v.State == stateAbsent:
		return &exitError{exitAbsent, fmt.Errorf("%q is cached in %q as absent, so it has no value", v.Key, v.Name)}
	case term.IsTerminal(int(out.Fd())) && !isText(v.Value):
		return errors.New("the value is binary, and would steer the terminal; send it to a file or a pipe, or leave --raw out")
	}
	_, err := out.Write(v.Value)
	return err
}
