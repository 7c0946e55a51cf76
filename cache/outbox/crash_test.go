package outbox_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/redlatch/redlatch/cache/outbox"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/sqltest"
)

const (
	doomedWriterArg           = "doomed-writer"
	beforeCommit, afterCommit = "before the commit", "after the commit"
)

// stall tells the parent how far the child has come, and waits to be killed. It exits if the parent dies first.
func stall(moment string) {
	fmt.Println(moment)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

type stalling struct{ outbox.Cache }

func (stalling) Invalidate(context.Context, ...string) error {
	stall(afterCommit)
	return nil
}

// doomedWriter is the child process. Its arguments are the driver, the DSN, Redis's URL, and the moment at which to stall.
func doomedWriter(args []string) {
	ctx := context.Background()
	_, cached := openPrices(ctx, args[2])
	prices := stalling{cached}
	box := expect.Must(outbox.Open(ctx, expect.Must(sql.Open(args[0], args[1])), outbox.Config{}, prices))
	log.Fatal(box.Do(ctx, nil, func(tx *sql.Tx, stale *outbox.Recorder) error {
		_, err := tx.ExecContext(ctx, raisePrice)
		if err = errors.Join(err, stale.Invalidate(ctx, prices, "tea")); err == nil && args[3] == beforeCommit {
			stall(beforeCommit)
		}
		return err
	}))
}

func killWriter(t *testing.T, d sqltest.Database, redisURL, moment string) {
	t.Helper()
	child := exec.CommandContext(expect.Patient(t), expect.Must(os.Executable()), doomedWriterArg, string(d.Kind), d.DSN, redisURL, moment)
	child.Stderr = os.Stderr
	defer expect.Must(child.StdinPipe()).Close()
	output := bufio.NewScanner(expect.Must(child.StdoutPipe()))
	expect.Nil(t, child.Start())
	output.Scan()
	expect.Nil(t, child.Process.Kill())
	_ = child.Wait() // it reports the kill
	expect.Equal(t, "where the writer died", output.Text(), moment)
}

func TestKilledWriterLosesNoInvalidation(t *testing.T) {
	each(t, func(t *testing.T, d sqltest.Database) {
		reader, server := newReader(t, d)
		killWriter(t, d, server.URL(), beforeCommit)
		expect.Equal(t, "rows of an uncommitted write", reader.rows(), 0)

		killWriter(t, d, server.URL(), afterCommit)
		expect.Equal(t, "the price in the database", reader.number("SELECT price FROM prices"), 2)
		expect.Equal(t, "the cached price before any relay", reader.price(), 1)

		reader.relay()
		reader.awaitRows(0)
		expect.Equal(t, "the price", reader.price(), 2)
	})
}
