package bloom_test

import (
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/expect"
	"github.com/redlatch/redlatch/internal/redistest"
)

func TestLostAddIsNeverReportedAbsent(t *testing.T) {
	t.Parallel()
	for name, loss := range redistest.Losses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, _, _, server := pair(t, redistest.LossLease)
			strike := loss(t, server)
			a.add(later)
			expect.Nil(t, a.client.Close())
			addr := strike()

			// Neither client has seen anything, and the second finds the header as the first has rewritten it.
			first, second := newPeer(t, addr, redistest.LossLease), newPeer(t, addr, redistest.LossLease)
			first.add(expect.Numbered("after", 200))
			for range 2 {
				second.wantMaybe(members, later)
			}
			expect.Equal(t, "ready", second.status().Ready, false)
			expect.Equal(t, "warnings", second.log.Count("call Rebuild"), 1)

			first.rebuild(members, later)
			second.wantWorking(members, later)
		})
	}
}

func TestOldSnapshotIsNoticedHoweverLateTheFirstCall(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := newPeer(t, server.Addr, redistest.LossLease)
	a.rebuild(members)
	server.Do("SAVE")
	a.add(later)
	expect.Nil(t, a.client.Close())
	server.Restart()
	server.AwaitAge()
	newPeer(t, server.Addr, redistest.LossLease).wantMaybe(later)
}

func TestRebuildThatMissedAnAddIsNotPublished(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	err := a.Rebuild(expect.Patient(t), meanwhile(func() {
		server.Do("SAVE")
		b.add(later)
		server.Restart()
	}))
	expect.Is(t, err, redlatch.ErrUnavailable)
	newPeer(t, server.Addr, long).wantMaybe(members, later)
}

func TestDeletingAnyKeyGivesMaybe(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	keys := expect.Must(server.Admin.Keys(t.Context(), "*").Result())
	for i, key := range keys {
		server.Do("DEL", key)
		b.add(later)
		a.wantMaybe(members, later)
		expect.Equal(t, "ready", a.status().Ready, false)
		expect.Equal(t, "warnings", a.log.Count("call Rebuild"), i+1)
		b.rebuild(members)
		a.wantWorking(members)
	}
	expect.Equal(t, "keys", len(keys), len(shardKeys))
}

func TestDeletingAnyFieldGivesNoFalseAbsent(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"epoch", "epoch:history", "live", "built", "a0"} {
		a, b, _, server := pair(t, long)
		for _, key := range shardKeys {
			expect.Equal(t, "deleted fields", server.Do("HDEL", key, field), "1")
		}
		b.add(later)
		a.wantMaybe(members, later)
		b.rebuild(members)
		a.wantWorking(members)
	}
}

func TestKeyDeletedDuringARebuildFailsIt(t *testing.T) {
	t.Parallel()
	a, b, _, server := pair(t, long)
	expect.Text(t, a.Rebuild(expect.Patient(t), meanwhile(func() {
		b.add(later)
		server.Do("DEL", shardKeys[3])
	})), "call Rebuild again")
	b.wantMaybe(members, later)
}

func TestWithoutInfoAClientNoticesTheLossOfWhatItSaw(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, `rename-command INFO ""`)
	a := newPeer(t, server.Addr, long)
	a.rebuild(members)
	server.Do("SAVE")
	a.add(later)
	server.Restart()
	a.wantMaybe(later)
	newPeer(t, server.Addr, long).wantMaybe(later)
	a.rebuild(members)
	a.wantWorking(members)
}
