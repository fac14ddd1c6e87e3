package pairing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAdoptStopsTheFormerOwnerUntilItIsAdoptedBack(t *testing.T) {
	for name, successor := range map[string]func(deployment) deployment{
		"a copy of the database":     func(d deployment) deployment { return d.withDB(d.db.snapshot(), "other") },
		"a copy at the same address": func(d deployment) deployment { return d.withDB(d.db.snapshot(), d.site.Database) },
		"a new database":             func(d deployment) deployment { return d.withDB(&fakeDB{name: "new"}, "other") },
		"a new queue":                func(d deployment) deployment { return d.withQueue(&fakeQueue{}, "other") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, home deployment) {
				former, next := home.start(), successor(home)
				time.Sleep(2 * beatInterval)
				require.True(t, next.adopt().Changed)
				former.requireRefused()
				time.Sleep(time.Minute)
				former.requireRefused()

				var adopted server
				require.Less(t, timed(func() { adopted = next.start() }), startInterval)
				adopted.requireOwner()

				home.adopt()
				former.requireOwner()
				adopted.requireRefused()
			})
		})
	}
}

func TestAdoptStopsAnOwnerThatHasLostItsDatabase(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		former := home.start()
		home.db.setDown(true)
		home.withDB(home.db.snapshot(), "other").adopt()
		former.requireRefused()
	})
}

func TestAdoptLeavesATruePairAlone(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.start().stop()
		before := home.db.snapshot()
		require.False(t, home.adopt().Changed)
		require.Equal(t, before, home.db.snapshot())
	})
}

func TestAdoptNeedsBothSides(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.queue.setDown(true)
		_, err := Adopt(t.Context(), home.config())
		require.ErrorIs(t, err, errDown)
		require.Empty(t, home.db.snapshot().text)
	})
}

func TestLateBeatDoesNotUndoAnAdoption(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		frozen := home.start()
		frozen.stop()
		stale := frozen.store.read(t.Context())
		next := home.withDB(&fakeDB{name: "new"}, "other")
		next.adopt()

		for range 2 * tailLength {
			require.NoError(t, frozen.store.writeQueue(t.Context(), stale, stale.successor(stale.db.ID, stale.db.Sites)))
		}
		next.start().requireOwner()
		home.requireRefused("the queue belongs with another database")
	})
}
