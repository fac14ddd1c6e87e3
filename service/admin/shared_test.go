package admin_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

const (
	withIDs    = `"id": "id"`
	fedCounter = `"stream": "s", ` + servicetest.Counter
)

// withStream runs a test on a fake clock, with the stream s, which has ids and feeds the counters t and u.
func withStream(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		f := fixture{Server: in.Start(), in: in, t: t}
		f.DeclareStream("s", withIDs)
		f.Declare("t", fedCounter)
		f.Declare("u", fedCounter)
		test(t, f)
	})
}

// send queues a write that adds one, for each id.
func (f fixture) send(ids ...int) {
	for _, id := range ids {
		f.Write("s", fmt.Sprintf(`{"id": %d, "k": "a", "n": 1}`, id))
	}
}

func (f fixture) sumOfBoth() [2]int64 { return [2]int64{f.sum(), f.in.Number("SELECT sum(n) FROM u")} }

// refusesTable asserts that a table's definition is invalid, with some words in the error.
func (f fixture) refusesTable(name, fields, words string) {
	f.t.Helper()
	_, err := f.TryDeclare(name, fields, admin.DeclareOptions{Force: true})
	servicetest.RequireFault(f.t, err, fault.InvalidDefinition)
	assert.ErrorContains(f.t, err, words)
}

// refusesStream is refusesTable for a stream.
func (f fixture) refusesStream(name, fields, words string) {
	f.t.Helper()
	_, err := f.TryDeclareStream(name, fields, admin.DeclareOptions{Force: true})
	servicetest.RequireFault(f.t, err, fault.InvalidDefinition)
	assert.ErrorContains(f.t, err, words)
}

func TestStreamsAndTablesShareOneSetOfNames(t *testing.T) {
	withStream(t, func(_ *testing.T, f fixture) {
		f.Declare("own", servicetest.Counter)
		f.DeclareStream("other", "")
		f.refusesStream("t", "", `"t" is a table`)
		f.refusesStream("own", "", `"own" is a table`)
		f.refusesTable("s", servicetest.Counter, `"s" is a stream`)
		f.refusesTable("other", fedCounter, `"other" is a stream`)
		f.refusesTable("own", fedCounter, "has a stream of its own")
		f.refusesTable("t", servicetest.Counter, `belongs to the stream "s"`)
		f.refusesTable("t", `"stream": "other", `+servicetest.Counter, `belongs to the stream "s"`)
		f.refusesTable("v", `"stream": "own", `+servicetest.Counter, `"own" is a table`)
		f.refusesTable("v", `"stream": "none", `+servicetest.Counter, `no stream "none"`)
		f.refusesTable("v", fedCounter+`, "target": "t"`, "another table of the stream has the target")
	})
}

func TestOneOfTheServersThatRaceForANameGetsIt(t *testing.T) {
	in := servicetest.New(t)
	a, b := in.Start(), in.Start()
	a.DeclareStream("s", "")
	a.DeclareStream("other", "")
	var options admin.DeclareOptions
	for round := range 5 {
		name := fmt.Sprint("n", round)
		var errs [4]error
		var group sync.WaitGroup
		group.Go(func() { _, errs[0] = a.TryDeclareStream(name, "", options) })
		group.Go(func() { _, errs[1] = b.TryDeclare(name, servicetest.Counter, options) })
		group.Go(func() { _, errs[2] = a.TryDeclare(name, fedCounter, options) })
		group.Go(func() { _, errs[3] = b.TryDeclare(name, `"stream": "other", `+servicetest.Counter, options) })
		group.Wait()

		winners := 0
		for _, err := range errs {
			if err == nil {
				winners++
			} else {
				servicetest.RequireFault(t, err, fault.InvalidDefinition)
			}
		}
		require.Equal(t, 1, winners, errs)
		for stream, outcome := range map[string]error{"s": errs[2], "other": errs[3]} {
			fresh, err := b.Catalog.Fresh(t.Context(), stream)
			require.NoError(t, err)
			assert.Equal(t, outcome == nil, fresh.Table(name) != nil, "only the winner's stream has the table")
		}
	}
}

func TestDeclaringAStreamAndItsTableAgainChangesNothing(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.send(1)
		f.Update("s")
		f.send(2)
		before := f.Catalog.Cached("s").Generation
		assert.Equal(t, before, f.DeclareStream("s", withIDs).Generation)
		assert.Equal(t, before, f.Declare("u", fedCounter).Generation)
		// Creating u raised SQLite's schema version, which t stores anew.
		assert.Equal(t, f.Catalog.Cached("s").Revision, f.Declare("t", fedCounter).Revision)
		assert.EqualValues(t, 1, f.sum(), "the backlog is left for an update")
		f.Update("s")
		assert.Equal(t, [2]int64{2, 2}, f.sumOfBoth(), "nothing is filled again")
	})
}

func TestAChangeToAFedTableAppliesTheBacklogFirst(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.send(1, 2, 3)
		f.Pause("s")
		_, err := f.TryDeclare("t", `"stream": "s", `+maximum, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		f.Resume("s")
		f.Declare("t", `"stream": "s", `+maximum)
		assert.Equal(t, [2]int64{3, 3}, f.sumOfBoth())
	})
}

func TestARecordOfAStreamKeepsItsRevision(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		unaware := f.in.Start()
		f.Declare("t", `"stream": "s", `+maximum)
		unaware.Write("s", `[{"id": 1, "k": "a", "n": 2}, {"id": 2, "k": "a", "n": 2}]`)
		f.send(3)
		f.Update("s")
		assert.Equal(t, [2]int64{4, 5}, f.sumOfBoth(), "t adds the first two, and takes the maximum with the third")
	})
}

func TestWithdrawingAndPurgingAFedTable(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.send(1)
		servicetest.RequireFault(t, f.Admin.Withdraw(t.Context(), "t"), fault.Backlog)
		servicetest.RequireFault(t, f.Admin.Purge(t.Context(), "t", false), fault.Backlog)
		f.Update("s")
		require.NoError(t, f.Admin.Withdraw(t.Context(), "t"))
		assert.Nil(t, f.Catalog.CachedTable("t"))
		servicetest.RequireFault(t, f.Admin.Withdraw(t.Context(), "t"), fault.NotFound)
		f.refusesStream("t", "", "is a withdrawn table")

		require.NoError(t, f.Admin.Purge(t.Context(), "t", false))
		servicetest.RequireFault(t, f.Admin.Purge(t.Context(), "t", false), fault.NotFound)
		f.DeclareStream("t", "")
		f.send(1, 2)
		f.Update("s")
		assert.Equal(t, [2]int64{1, 2}, f.sumOfBoth(), "the rows stay, and so do the stream's ids")
	})
}

func TestAForcedPurgeOfAFedTableLeavesTheBacklogToTheOthers(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.send(1, 2)
		require.NoError(t, f.Admin.Purge(t.Context(), "t", true))
		f.Update("s")
		assert.Equal(t, [2]int64{0, 2}, f.sumOfBoth())
	})
}

func TestWithdrawingAndPurgingAStream(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.send(1)
		f.Update("s")
		servicetest.RequireFault(t, f.Admin.Withdraw(t.Context(), "s"), fault.Backlog)
		assert.ErrorContains(t, f.Admin.Purge(t.Context(), "s", true), "still feeds t, u")
		for _, name := range []string{"t", "u", "s"} {
			require.NoError(t, f.Admin.Withdraw(t.Context(), name))
		}
		_, err := f.TryWrite("s", `{"id": 2}`)
		servicetest.RequireFault(t, err, fault.NotFound)
		f.refusesTable("t", fedCounter, `no stream "s"`)
		f.refusesTable("s", servicetest.Counter, "is a withdrawn stream")
		f.refusesStream("s", withIDs+`, "partition_by": "k"`, "never changes")

		sendAgain := func() {
			f.DeclareStream("s", withIDs)
			f.Declare("t", fedCounter)
			f.send(1)
			f.Update("s")
		}
		sendAgain()
		assert.EqualValues(t, 1, f.sum(), "a withdrawal keeps the ids")
		require.NoError(t, f.Admin.Withdraw(t.Context(), "t"))
		require.NoError(t, f.Admin.Purge(t.Context(), "s", false))
		sendAgain()
		assert.EqualValues(t, 2, f.sum(), "a purge forgets them")
	})
}

func TestChangingTheIDNeedsForceOnceWritesHaveCounted(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.DeclareStream("s", `"id": "unused"`)
		f.DeclareStream("s", withIDs)
		f.send(1) // It is only queued, but the change would apply it first.
		for _, fields := range []string{`"id": ["k", "id"]`, ""} {
			_, err := f.TryDeclareStream("s", fields, admin.DeclareOptions{})
			servicetest.RequireFault(t, err, fault.NeedsForce)
		}
		stream, err := f.TryDeclareStream("s", "", admin.DeclareOptions{Force: true})
		require.NoError(t, err)
		assert.False(t, stream.Router.HasIDs())
	})
}

func TestALimitedTokenOpensNoMoreThroughAStream(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		limited := admin.DeclareOptions{Limited: true, Force: true}
		f.in.Exec("CREATE TABLE closed (k TEXT PRIMARY KEY, n INTEGER)")
		for _, refused := range []struct{ name, fields string }{
			{"closed", fedCounter},
			{"t", fedCounter + `, "where": {"k": "a"}`},
			{"t", strings.Replace(fedCounter, `"sum"`, `"sum", "from": "m"`, 1)},
		} {
			_, err := f.TryDeclare(refused.name, refused.fields, limited)
			servicetest.RequireFault(t, err, fault.Forbidden)
		}
		_, err := f.TryDeclareStream("foreign", `"topic": "orders"`, limited)
		servicetest.RequireFault(t, err, fault.Forbidden)

		for _, name := range []string{"t", "fresh"} {
			_, err = f.TryDeclare(name, fedCounter, limited)
			require.NoError(t, err)
		}
	})
}

// closing returns the fields of a table whose days stay open for so many hours after their end.
func closing(hours int) string {
	return fmt.Sprintf(`"key": ["day"], "columns": [{"name": "day", "type": "date", "bucket": "day", "close_after": "%dh"}]`, hours)
}

func TestRepeatingAStreamsDefaultWindowLeavesItADefault(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		before := f.Declare("a", `"stream": "s", `+closing(48))
		assert.Equal(t, before.Generation, f.DeclareStream("s", withIDs+`, "dedup_window": "72h"`).Generation)
		grown := f.Declare("b", `"stream": "s", `+closing(72))
		assert.EqualValues(t, 96*time.Hour, grown.DedupWindow)
		assert.Empty(t, grown.Table("b").Warnings())

		for range 2 { // Repeating a window that was chosen leaves it chosen.
			f.DeclareStream("s", withIDs+`, "dedup_window": "100h"`)
		}
		chosen := f.Declare("c", `"stream": "s", `+closing(96))
		assert.EqualValues(t, 100*time.Hour, chosen.DedupWindow)
		assert.Contains(t, strings.Join(chosen.Table("c").Warnings(), ""), "at least 120h")
	})
}

func TestRepeatingATablesDefaultWindowLetsItGrow(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Declare("a", closing(48))
		grown := f.Declare("a", closing(72)+`, "dedup_window": "72h"`)
		assert.EqualValues(t, 96*time.Hour, grown.DedupWindow)
		assert.Empty(t, grown.Table("a").Warnings())

		f.Declare("a", closing(72)+`, "dedup_window": "100h"`)
		chosen := f.Declare("a", closing(96)+`, "dedup_window": "100h"`)
		assert.EqualValues(t, 100*time.Hour, chosen.DedupWindow)
		assert.Contains(t, strings.Join(chosen.Table("a").Warnings(), ""), "at least 120h")
	})
}

func TestThePartitionTypeOutlastsTheTables(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		const partitioned, words = `"partitions": 2, "partition_by": "k"`, "have read as text"
		byNumber := strings.Replace(fedCounter, `"text"`, `"int"`, 1)
		f.DeclareStream("s", partitioned)
		f.Declare("a", fedCounter)
		f.refusesTable("a", byNumber+`, "target": "elsewhere"`, words)

		require.NoError(t, f.Admin.Purge(t.Context(), "a", false))
		f.refusesTable("b", byNumber, words)
		require.NoError(t, f.Admin.Withdraw(t.Context(), "s"))
		f.DeclareStream("s", partitioned)
		f.refusesTable("b", byNumber, words)
		f.Declare("c", fedCounter)

		require.NoError(t, f.Admin.Withdraw(t.Context(), "c"))
		require.NoError(t, f.Admin.Purge(t.Context(), "s", false))
		f.DeclareStream("s", partitioned)
		f.Declare("b", byNumber)
	})
}
