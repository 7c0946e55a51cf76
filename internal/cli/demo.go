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

const (
	demoSellers, demoUnits = 4, 20
	demoLease              = 2 * time.Second
	demoLock               = "sale"
	// With its clean-up, the demo ends within 20 s.
	demoLimit, demoCleanUpLimit = 16 * time.Second, 3 * time.Second
)

func newDemo(server *serverFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a lock stop overselling and survive a killed holder, and a cache stop a stampede",
		Long: `Watch processes oversell without a lock, sell exactly with one, and survive a killed holder.
Then watch them stampede a database without the cache, and load once with it.

The demo needs nothing installed. Given a server, it uses a prefix of its own there,
and removes its keys. It fails if the lock or the cache ever does.`,
		Args: cobra.NoArgs,
		RunE: action(exitFailed, func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context(), *server) }),
	}
}

// demo is the director's side. The actors are processes of their own.
type demo struct {
	server    serverFlags
	client    *redlatch.Client
	inspector *lock.Inspector
}

func runDemo(ctx context.Context, server serverFlags) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, errors.New("the demo ran out of time; is the server slow or far away?"))
	defer cancel()

	d, where := &demo{server: server}, "your server"
	if server.givenURL() == "" {
		embeddedServer, err := embedded.Start()
		if err != nil {
			return err
		}
		defer embeddedServer.Close()
		d.server.url, where = embeddedServer.URL(), "an embedded server (--url picks a real one)"
	}
	d.server.prefix, d.server.maxLease = server.prefix+":demo-"+strings.ToLower(rand.Text()[:10]), demoLease
	if d.client, err = d.server.open(ctx); err != nil {
		return err
	}
	defer d.client.Close()
	if d.inspector, err = lock.NewInspector(d.client); err != nil {
		return err
	}
	if err := d.client.Redis().Del(ctx, d.server.stockKey()).Err(); err != nil { // before there is anything to clean up
		return fmt.Errorf("%w; beside what locks and caches need, the demo needs GET, SET, INCR, DECR and DEL", err)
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
	fmt.Printf("\n1. %d processes sell %d units with no lock: read the stock, take payment, write the stock.\n", demoSellers, demoUnits)
	unprotected, err := d.sell(ctx, roleCareless)
	if err != nil {
		return err
	}
	fmt.Println("\n2. The same, with each sale under the lock.")
	protected, err := d.sell(ctx, roleSeller)
	if err != nil {
		return err
	}
	fmt.Printf("\n3. A holder with a lease of %v is killed while another process waits.\n", demoLease)
	takeover, err := d.killHolder(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\n4. %d processes of %d goroutines miss one hot key at once, with no cache but GET, load and SET.\n", demoHerds, herdSize)
	unshielded, err := d.stampede(ctx, roleBareHerd)
	if err != nil {
		return err
	}
	fmt.Println("\n5. The same, through the cache.")
	shielded, err := d.stampede(ctx, roleCachedHerd)
	if err != nil {
		return err
	}

	r := demoReport{unprotected, protected, takeover, unshielded, shielded}
	fmt.Println()
	if err := render(os.Stdout, r, false); err != nil {
		return err
	}
	if err := r.verdict(); err != nil {
		return err
	}
	fmt.Println("\nThe lock held. The cache let one load through.")
	return nil
}

// sell lets the sellers loose together, and gathers what they report.
func (d *demo) sell(ctx context.Context, role string) (sales []sale, err error) {
	if err := d.client.Redis().Set(ctx, d.server.stockKey(), demoUnits, 0).Err(); err != nil {
		return nil, err
	}
	sellers, err := d.cast(ctx, slices.Repeat([]string{role}, demoSellers)...)
	defer sellers.dismiss()
	if err != nil {
		return nil, err
	}
	sellers.cue()
	for _, seller := range sellers {
		var theirs []sale
		if err := seller.report(&theirs); err != nil {
			return nil, err
		}
		fmt.Printf("   process %-7d sold %2d %s\n", seller.pid(), len(theirs), strings.Repeat("#", len(theirs)))
		sales = append(sales, theirs...)
	}
	return sales, nil
}

func (d *demo) killHolder(ctx context.Context) (t takeover, err error) {
	actors, err := d.cast(ctx, roleHolder, roleHolder)
	defer actors.dismiss()
	if err != nil {
		return t, err
	}
	victim, heir := actors[0], actors[1]
	victim.cue()
	if err := victim.report(&t.before); err != nil {
		return t, err
	}
	fmt.Printf("   process %-7d holds the lock, with token %d\n", victim.pid(), t.before[0].Token)

	heir.cue()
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
	own := []string{d.server.stockKey(), d.server.insideKey(), d.server.pageKey()}
	for _, key := range slices.Concat(own, d.inspector.Keys(), caches.Keys(demoCache, hotKey)) {
		pipe.Del(ctx, key)
	}
	defer context.AfterFunc(ctx, func() { _ = d.client.Close() })() // go-redis ignores ctx on the socket
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("keys under %s may be left: %w", d.server.prefix, err)
	}
	return nil
}
