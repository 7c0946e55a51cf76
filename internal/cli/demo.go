package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/cache"
	"github.com/redlatch/redlatch/embedded"
	"github.com/redlatch/redlatch/lock"
)

const demoLease = 2 * time.Second

// With its clean-up, the demo ends within 20 s. Tests, which a busy machine must not fail, set other limits.
var demoLimit, demoCleanUpLimit = 16 * time.Second, 3 * time.Second

func newDemo(server *serverFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch one sale done five ways, a lock survive a killed holder, and a cache stop a stampede",
		Long: `Watch processes hold one sale five ways: unprotected, with WATCH, under a lock, with a
script per purchase, and with package stock. See a lock survive a killed holder.
Then watch them stampede a database without the cache, and load once with it.

The demo needs nothing installed. Given a server, it uses a prefix of its own there,
and removes its keys. It fails if the lock, the stock or the cache ever does.`,
		Args: cobra.NoArgs,
		RunE: action(exitFailed, func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context(), *server) }),
	}
}

// demo is the director's side. The actors are processes of their own.
type demo struct {
	server    serverFlags
	client    *redlatch.Client
	inspector *lock.Inspector
	shelfKeys []string // once there is a shelf
}

func runDemo(ctx context.Context, server serverFlags) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, errors.New("the demo ran out of time; is the server slow or far away?"))
	defer cancel()

	d, where := &demo{server: server}, "your server"
	if len(server.givenURLs()) == 0 {
		embeddedServer, err := embedded.Start()
		if err != nil {
			return err
		}
		defer embeddedServer.Close()
		d.server.urls, where = []string{embeddedServer.URL()}, "an embedded server (which is slow at scripts; --url picks a real one)"
	}
	d.server.prefix, d.server.maxLease = server.prefix+":demo-"+strings.ToLower(rand.Text()[:10]), demoLease
	if d.client, err = d.server.open(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer d.client.Close()
	if d.inspector, err = lock.NewInspector(d.client); err != nil {
		return err
	}
	if err := d.client.Redis().Del(ctx, d.server.stockKey()).Err(); err != nil { // before there is anything to clean up
		return fmt.Errorf("%w; beside what the library needs, the demo needs GET, SET, DECR, DEL, WATCH, UNWATCH, MULTI and EXEC", err)
	}
	defer func() { err = errors.Join(err, d.cleanUp(ctx)) }()
	if err := d.client.DeclareFresh(ctx); err != nil {
		return err
	}

	fmt.Printf("Redlatch demo, on %s, under the prefix %s\n", where, d.server.prefix)
	if err := d.play(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (d *demo) play(ctx context.Context) error {
	size, outcomes, err := d.holdSale(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\n2. A holder with a lease of %v is killed while another process waits.\n", demoLease)
	takeover, err := d.killHolder(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\n3. %d processes of %d goroutines miss one hot key at once, with no cache but GET, load and SET.\n", demoHerds, herdSize)
	unshielded, err := d.stampede(ctx, roleBareHerd)
	if err != nil {
		return err
	}
	fmt.Println("\n4. The same, through the cache.")
	shielded, err := d.stampede(ctx, roleCachedHerd)
	if err != nil {
		return err
	}

	r := demoReport{size, outcomes, takeover, unshielded, shielded}
	fmt.Println()
	if err := render(os.Stdout, r, false); err != nil {
		return err
	}
	if err := r.verdict(); err != nil {
		return err
	}
	fmt.Println("\nThe lock held. The stock sold out exactly. The cache let one load through.")
	return nil
}

func (d *demo) killHolder(ctx context.Context) (t takeover, err error) {
	actors, err := d.cast(ctx, 2, roleHolder)
	defer actors.dismiss()
	if err != nil {
		return t, err
	}
	victim, heir := actors[0], actors[1]
	victim.cue(cue{})
	if err := victim.report(&t.before); err != nil {
		return t, err
	}
	fmt.Printf("   process %-7d holds the lock, with token %d\n", victim.pid(), t.before[0].Token)

	heir.cue(cue{})
	fmt.Printf("   process %-7d waits\n", heir.pid())
	granted := make(chan error, 1)
	go func() { granted <- heir.report(&t.after) }()
	select {
	case err := <-granted:
		t.early = true
		return t, err
	case <-time.After(demoLease + demoLease/4): // so only renewal has kept the heir out
	}

	killed := time.Now()
	victim.kill()
	fmt.Printf("   process %-7d is killed, with no chance to unlock\n", victim.pid())
	if err := <-granted; err != nil {
		return t, err
	}
	t.wait = time.Since(killed)
	fmt.Printf("   process %-7d takes over, with token %d\n", heir.pid(), t.after[0].Token)
	return t, nil
}

func (d *demo) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), demoCleanUpLimit)
	defer cancel()
	caches, err := cache.NewInspector(d.client)
	if err != nil {
		return err
	}
	pipe := d.client.Redis().Pipeline()
	own := []string{d.server.stockKey(), d.server.pageKey()}
	for _, key := range slices.Concat(own, d.inspector.Keys(), d.shelfKeys, caches.Keys(demoCache, hotKey)) {
		pipe.Del(ctx, key)
	}
	defer context.AfterFunc(ctx, func() { _ = d.client.Close() })() // go-redis ignores ctx on the socket
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("keys under %s may be left: %w", d.server.prefix, err)
	}
	return nil
}
