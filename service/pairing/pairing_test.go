package pairing

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// simulate runs a test on a clock of its own, with a queue and a database that are both new.
func simulate(t *testing.T, test func(*testing.T, deployment)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newDeployment(t)) })
}

func TestFirstStartAndRestartDoNotWait(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		for range 3 {
			var s server
			require.Less(t, timed(func() { s = home.start() }), startInterval)
			s.requireOwner()
			s.stop()
		}
	})
}

func TestStrangersAreRefusedAtOnceAndChangeNothing(t *testing.T) {
	for name, c := range map[string]struct {
		stranger func(home deployment) deployment
		reason   string
	}{
		"a new database": {
			func(home deployment) deployment { return home.withDB(&fakeDB{name: "app"}, "other") },
			"the queue belongs with another database",
		},
		"a new database at the same address": {
			func(home deployment) deployment { return home.withDB(&fakeDB{name: "app"}, home.site.Database) },
			"the queue belongs with another database",
		},
		"a new queue": {
			func(home deployment) deployment { return home.withQueue(&fakeQueue{}, "other") },
			"the database belongs with another queue",
		},
		"a copy under another name": {
			func(home deployment) deployment {
				return home.withDB(&fakeDB{name: "staging", text: home.db.snapshot().text}, "other")
			},
			`named "staging", but was paired as "app"`,
		},
		"an old copy of the database": {
			func(home deployment) deployment { return home.withDB(home.db.snapshot(), "other") },
			"the database is behind the queue",
		},
		"an old copy of the queue": {
			func(home deployment) deployment { return home.withQueue(home.queue.snapshot(), "other") },
			"the queue is behind the database",
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, home deployment) {
				owner := home.start()
				stranger := c.stranger(home)
				time.Sleep(3 * beatInterval)
				owner.stop()

				db, q := stranger.db.snapshot(), stranger.queue.snapshot()
				require.Less(t, timed(func() { stranger.requireRefused(c.reason) }), startInterval)
				require.Equal(t, db, stranger.db.snapshot())
				require.Equal(t, q, stranger.queue.snapshot())
				home.start().requireOwner()
			})
		})
	}
}

func TestRefusalNamesBothSidesAndTheCures(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.start()
		_, err := home.withDB(&fakeDB{name: "app"}, "staging:5432/app").tryStart()
		for _, part := range []string{"kafka:9092", "staging:5432/app", "db:5432/app", "--namespace", "mergeq adopt"} {
			require.ErrorContains(t, err, part)
		}
	})
}

func TestFreshCopiesAreRefusedWhileTheOwnerRuns(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		owner := home.start()
		home.withDB(home.db.snapshot(), "other").requireRefused("the database is behind")
		home.withQueue(home.queue.snapshot(), "other").requireRefused("the queue is behind")
		owner.requireOwner()
	})
}

// Two networks can each have a host named "db".
func TestCopyAtAnAddressSpelledTheSameIsRefusedWhileTheOwnerRuns(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		owner := home.start()
		copied := home.withDB(home.db.snapshot(), home.site.Database)
		time.Sleep(2 * beatInterval)
		copied.requireRefused("another deployment is running")
		owner.requireOwner()
	})
}

func TestCopyOfAHalfDoneBeatIsRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		owner := home.start()
		home.queue.setFull(true)
		time.Sleep(2 * beatInterval)
		copied := home.withDB(home.db.snapshot(), "other")
		home.queue.setFull(false)
		copied.requireRefused("the database is behind")
		owner.requireOwner()
	})
}

func TestAnotherSpellingJoinsTheRunningOwner(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		first, elsewhere := home.start(), home.withDB(home.db, "10.0.0.1:5432/app")
		var second server
		require.Less(t, timed(func() { second = elsewhere.start() }), quietPeriod)
		first.requireOwner()
		second.requireOwner()
		require.Equal(t, []Site{home.site, elsewhere.site}, first.store.read(t.Context()).queue.Sites)
	})
}

func TestMovedDatabaseTakesOverAfterQuiet(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.start().stop()
		moved := home.withDB(home.db.snapshot(), "new")
		var s server
		require.GreaterOrEqual(t, timed(func() { s = moved.start() }), quietPeriod)
		s.requireOwner()
		s.stop()
		home.requireRefused("the database is behind")
	})
}

func TestRestoreInPlaceUnderRunningServers(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		servers := []server{home.start()}
		backup := home.db.snapshot()
		servers = append(servers, home.withDB(home.db, "second").start(), home.withDB(home.db, "third").start())
		home.db.restore(backup)

		time.Sleep(confirmationLife)
		for _, s := range servers {
			require.NoError(t, s.write(), "the last permission stands")
			require.ErrorIs(t, s.trim(), errUnconfirmed)
		}
		time.Sleep(quietPeriod + beatInterval)
		for _, s := range servers {
			s.requireOwner()
		}
	})
}

func TestRestoreInPlaceBeforeAStart(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		s := home.start()
		oldDB, oldQueue := home.db.snapshot(), home.queue.snapshot()
		time.Sleep(3 * beatInterval)
		s.stop()
		for _, restored := range []deployment{
			home.withDB(oldDB, home.site.Database).withQueue(home.queue.snapshot(), home.site.Queue),
			home.withDB(home.db.snapshot(), home.site.Database).withQueue(oldQueue, home.site.Queue),
			home.withQueue(&fakeQueue{}, home.site.Queue),
		} {
			restored.start().requireOwner()
		}
	})
}

func TestCrashInsideABeat(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		s := home.start()
		home.queue.setFull(true)
		time.Sleep(3 * beatInterval)
		require.True(t, s.store.read(t.Context()).halfDone())
		require.NoError(t, s.trim(), "trimming is what makes room on a full disk")
		s.stop()

		home.queue.setFull(false)
		require.Less(t, timed(func() { s = home.start() }), startInterval)
		s.requireOwner()
		require.False(t, s.store.read(t.Context()).halfDone())
	})
}

func TestCrashInsideTheFirstPairing(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.queue.setFull(true)
		s := home.start()
		require.ErrorIs(t, s.write(), errUndecided)
		s.stop()
		home.queue.setFull(false)
		home.start().requireOwner()
	})
}

func TestFirstPairingOnANearlyFullDisk(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		home.queue.nearlyFull = true
		home.start().requireOwner()
	})
}

func TestOnlyTheFirstStartWaitsForALockedDatabase(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.db.lockedUntil = time.Now().Add(callTimeout / 2)
		s := home.start()
		s.requireOwner()
		s.stop()

		home.db.lockedUntil = time.Now().Add(time.Minute)
		require.Less(t, timed(func() { s = home.start() }), pollInterval)
		time.Sleep(time.Minute / 2)
		s.requireOwner()
	})
}

func TestCopyFromJustBeforeAShutdownIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		owner := home.start()
		copied := home.withDB(home.db.snapshot(), "other")
		owner.stop()
		owner.Stop(t.Context())
		copied.requireRefused("the database is behind")
		require.Less(t, timed(func() { home.start().requireOwner() }), startInterval)
	})
}

func TestFormerOwnerChangesNothingAsItStops(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		former := home.start()
		former.stop()
		home.withDB(&fakeDB{name: "new"}, "other").adopt()
		db, q := home.db.snapshot(), home.queue.snapshot()
		former.Stop(t.Context())
		require.Equal(t, db, home.db.snapshot())
		require.Equal(t, q, home.queue.snapshot())
	})
}

func TestOneOfManyNewDatabasesGetsTheQueue(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		errs := make([]error, 5)
		var starts sync.WaitGroup
		for i := range errs {
			starts.Go(func() { _, errs[i] = home.withDB(&fakeDB{name: "app"}, fmt.Sprint("db", i)).tryStart() })
		}
		starts.Wait()
		owners := 0
		for _, err := range errs {
			if err == nil {
				owners++
			} else {
				require.ErrorIs(t, err, ErrRefused)
			}
		}
		require.Equal(t, 1, owners)
	})
}

func TestServersThatStartTogetherStayOwners(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		servers := make([]server, 6)
		var starts sync.WaitGroup
		for i := range servers {
			starts.Go(func() {
				var err error
				servers[i], err = home.withDB(home.db, fmt.Sprint("spelling", i%3)).tryStart()
				assert.NoError(t, err)
			})
		}
		starts.Wait()
		for range 1000 {
			time.Sleep(700 * time.Millisecond)
			for _, s := range servers {
				s.requireOwner()
			}
		}
		q := home.queue.snapshot()
		require.Greater(t, len(q.values), trimLength)
		require.Less(t, len(q.values)-int(q.low), trimLength+2*tailLength, "the topic is trimmed as it grows")
	})
}

func TestSitesAreBounded(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		first := home.start()
		for i := range maxSites + 5 {
			home.withDB(home.db, fmt.Sprint("pod", i)).start().stop()
			time.Sleep(2 * quietPeriod)
		}
		first.requireOwner()
		require.Len(t, first.store.read(t.Context()).db.Sites, maxSites)
	})
}

func TestOutageLeavesThePermissionAndStopsTrimming(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		s := home.start()
		home.db.setDown(true)
		time.Sleep(time.Minute)
		require.NoError(t, s.write())
		require.ErrorIs(t, s.trim(), errUnconfirmed)
		require.ErrorIs(t, s.Queue().Delete(t.Context(), tableTopic), errUnconfirmed)

		home.db.setDown(false)
		s.requireOwner()
		home.queue.setDown(true)
		time.Sleep(time.Minute)
		require.NoError(t, s.Guard())
	})
}

func TestStartWithoutTheDatabase(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.start().stop()
		stranger := home.withDB(&fakeDB{name: "app", down: true}, "other")
		home.db.setDown(true)
		known, unknown := home.start(), stranger.start()
		require.NoError(t, known.write())
		require.ErrorIs(t, known.trim(), errUnconfirmed)
		require.ErrorIs(t, unknown.write(), queue.ErrNotQueued)
		require.Error(t, unknown.Guard())

		home.db.setDown(false)
		stranger.db.setDown(false)
		time.Sleep(noticePeriod)
		known.requireOwner()
		unknown.requireRefused()
	})
}

func TestStartWithoutTheQueue(t *testing.T) {
	simulate(t, func(t *testing.T, home deployment) {
		home.start().stop()
		home.queue.setDown(true)
		s := home.start()
		require.NoError(t, s.Guard(), "direct writes go on")
		require.ErrorIs(t, s.write(), queue.ErrNotQueued)

		home.queue.setDown(false)
		time.Sleep(noticePeriod)
		s.requireOwner()
	})
}

func TestOutageIsNotQuiet(t *testing.T) {
	simulate(t, func(_ *testing.T, home deployment) {
		owner := home.start()
		home.queue.setDown(true)
		copied := home.withDB(home.db.snapshot(), "other").start()
		home.queue.setDown(false)
		time.Sleep(pollInterval + pollInterval/2)
		home.queue.setDown(true)
		time.Sleep(time.Minute)
		home.queue.setDown(false)
		time.Sleep(2 * quietPeriod)
		owner.requireOwner()
		copied.requireRefused()
	})
}
