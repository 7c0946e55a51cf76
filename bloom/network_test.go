package bloom_test

import (
	"context"
	"slices"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/bloom"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

// calls has every call that goes to Redis. A look-up that fails must say "maybe".
var calls = map[string]func(context.Context, *peer) error{
	"Add":     func(ctx context.Context, p *peer) error { return p.Add(ctx, later...) },
	"Rebuild": func(ctx context.Context, p *peer) error { return p.Rebuild(ctx, listing(members)) },
	"Status": func(ctx context.Context, p *peer) error {
		_, err := p.Status(ctx)
		return err
	},
	"MayContainMany": func(ctx context.Context, p *peer) error {
		answers, err := p.MayContainMany(ctx, strangers)
		if err != nil && (len(answers) != len(strangers) || slices.Contains(answers, false)) {
			p.t.Errorf("got %v with %v", answers, err)
		}
		return err
	},
}

func TestEveryCallEndsWithItsContextTheClientOrTheServer(t *testing.T) {
	t.Parallel()
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, proxy, server := pair(t, long)
			hang := func(ctx context.Context) <-chan error {
				held, done := proxy.Once(redistest.HoldRequest, "evalsha"), make(chan error, 1)
				go func() { done <- call(ctx, a) }()
				expect.Event(t, held.Struck)
				proxy.BlackHole()
				return done
			}

			ctx, cancel := context.WithCancel(t.Context())
			done := hang(ctx)
			cancel()
			expect.Is(t, expect.Event(t, done), context.Canceled)

			proxy = redistest.NewProxy(t, server.Addr)
			a = newPeer(t, proxy.Addr, long)
			done = hang(t.Context())
			go a.client.Close() // which waits for the hung request
			expect.Is(t, expect.Event(t, done), redlatch.ErrClosed)
			expect.Is(t, call(t.Context(), a), redlatch.ErrClosed)
			_, err := bloom.New(a.client, "user", roomy)
			expect.Is(t, err, redlatch.ErrClosed)

			server.Kill()
			expect.Is(t, call(expect.Patient(t), b), redlatch.ErrUnavailable)
		})
	}
}

func TestCloseEndsARebuildThatIsListingKeys(t *testing.T) {
	t.Parallel()
	a, b, _, _ := pair(t, long)
	expect.Is(t, a.Rebuild(expect.Patient(t), func(yield func(string, error) bool) {
		expect.Nil(t, a.client.Close())
		for yield("endless", nil) {
			continue
		}
	}), redlatch.ErrClosed)
	b.wantWorking(members)
}

func TestOneBrokenConnectionFailsNoCall(t *testing.T) {
	t.Parallel()
	for _, action := range []redistest.Action{redistest.DropRequest, redistest.DropReply} {
		a, b, proxy, _ := pair(t, long)
		for _, step := range []string{"upload", "publish", "finish", "add", "test"} {
			fault := proxy.Once(action, "\r\n"+step+"\r\n")
			a.rebuild(members)
			a.add(later)
			a.wantWorking(members, later)
			expect.Event(t, fault.Struck)
			b.wantWorking(members, later)
		}
	}
}

// A copy that arrived late could revive a rebuild that a loss had ended.
func TestBeginIsNotSentAgain(t *testing.T) {
	t.Parallel()
	a, _, proxy, _ := pair(t, long)
	proxy.Once(redistest.DropRequest, "\r\nbegin\r\n")
	expect.Is(t, a.Rebuild(expect.Patient(t), listing(members)), redlatch.ErrUnavailable)
	a.rebuild(members)
}
