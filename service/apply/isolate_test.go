package apply

import (
	"errors"
	"fmt"
	"testing"

	"mergeq/database"
	"mergeq/table"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWritesThatFailOnlyTogetherTakeLinearWork(t *testing.T) {
	const writes = 10_000
	b, tried := bisection{stride: writes}, 0
	for left := writes; left > 0; {
		n := b.next(left)
		tried += n
		if n > 1 {
			b.failed(n)
			continue
		}
		b.passed(n)
		left--
	}
	require.Less(t, tried, 10*writes)
}

func notNegative(row table.Row) string {
	if row[columnN].N < 0 {
		return "negative"
	}
	return ""
}

// isolations makes a database that refuses a negative n, for each way of finding the write to blame.
var isolations = map[string]func() *fakeDatabase{
	"constraint check": func() *fakeDatabase {
		db := newFakeDatabase()
		db.check = notNegative
		return db
	},
	"replay": func() *fakeDatabase {
		db := newFakeDatabase()
		db.refuse = func(row table.Row) error {
			if reason := notNegative(row); reason != "" {
				return &database.Refusal{Fault: database.OwnValues, Reason: reason}
			}
			return nil
		}
		return db
	},
}

func TestOnlyTheWritesThatFailAloneAreRejected(t *testing.T) {
	for name, newDatabase := range isolations {
		t.Run(name, func(t *testing.T) {
			db := newDatabase()
			db.put(1, 10)
			records := recordsOf(
				`{"k":1,"n":-4} {"k":2,"n":-1} {"k":1,"n":-70}`,
				`{"k":3,"n":1} {"k":1,"n":"x"} {"k":1,"n":-6} {"$op":"update","k":4,"n":1}`,
			)
			records[1].IdempotencyKey = "once"
			result := db.mustRun(t, jobOf(counterTable(t), records))

			assert.Equal(t, map[int64]int64{1: 0, 3: 1}, db.column(columnN))
			assert.Equal(t, []string{`{"k":2,"n":-1}`, `{"k":1,"n":-70}`, `{"k":1,"n":"x"}`}, db.rejectedWrites)
			assert.Equal(t, []string{"0.1 negative", "0.2 negative"}, db.rejects[:2])
			result.Rows = table.RowCounts{} // A replay may store a row more than once.
			assert.Equal(t, Counts{Records: 2, Writes: 7, Ignored: 1, Rejected: 3}, result.Counts, "the refused pass counts for nothing")
			assert.Len(t, db.runs.Runs, 1)
		})
	}
}

func TestAWriteThatWaitedForADefaultIsStillIsolated(t *testing.T) {
	for name, newDatabase := range isolations {
		t.Run(name, func(t *testing.T) {
			db := newDatabase()
			db.mustRun(t, jobOf(counterTable(t, computedDefault), recordsOf(`{"k":1,"v":1} {"k":1,"n":-500} {"k":1,"n":-50}`)))
			assert.Equal(t, map[int64]int64{1: 50}, db.column(columnN))
			assert.Equal(t, []string{"0.1 negative"}, db.rejects)
		})
	}
}

func TestConstraintChecksBisectAllRowsInTheSameRoundTrips(t *testing.T) {
	const rows = 50
	var writes []byte
	for _, n := range []int{1, 1, -100, 1} {
		for k := range rows {
			writes = fmt.Appendf(writes, `{"k":%d,"n":%d}`, k, n)
		}
	}
	db := isolations["constraint check"]()
	result := db.mustRun(t, jobOf(counterTable(t), recordsOf(string(writes))))
	assert.EqualValues(t, rows, result.Rejected)
	assert.Len(t, db.keysOf("check"), 4, "all four writes, the first two, the third and the fourth")
	assert.Len(t, db.keysOf("insert"), 2, "the rows that were refused, and then the good ones")
}

func TestAReplayFindsWhatConstraintChecksCannot(t *testing.T) {
	db := isolations["constraint check"]()
	db.refuse = func(row table.Row) error {
		if row[columnK].N == 3 {
			return &database.Refusal{Fault: database.Trigger, Reason: "unlucky"}
		}
		return nil
	}
	db.mustRun(t, jobOf(counterTable(t), recordsOf(`{"k":1,"n":-1} {"k":2,"n":1} {"k":3,"n":1}`)))
	assert.NotEmpty(t, db.keysOf("check"))
	assert.Equal(t, map[int64]int64{2: 1}, db.column(columnN))
	assert.Equal(t, []string{"0.0 negative", "0.2 unlucky"}, db.rejects)
}

func TestAnOrphanIsRejectedOnlyOnceItHasWaitedLongEnough(t *testing.T) {
	db := newFakeDatabase()
	db.refuse = func(row table.Row) error {
		if row[columnK].N == 2 {
			return &database.Refusal{Fault: database.ForeignKey, Reason: "no parent"}
		}
		return nil
	}
	records := recordsOf(`{"k":1,"v":1}`, `{"k":2,"v":1}`)
	job := jobOf(counterTable(t), records)

	job.RejectOrphansUntil = records[0].Time
	_, err := Run(t.Context(), db.database(), job)
	require.Equal(t, &ForeignKeyError{Offset: 1, Time: records[1].Time}, err)
	assert.Empty(t, db.rejects)

	job.RejectOrphansUntil = records[1].Time
	db.mustRun(t, job)
	assert.Equal(t, []string{"1.0 no parent"}, db.rejects)
}

func TestAWriteThatRacedWithAnInsertGetsASecondTry(t *testing.T) {
	// The first refusal is of the merged rows, and the second of the write alone.
	for refusals, wantRejected := range map[int]int64{2: 0, 3: 1} {
		db := newFakeDatabase()
		stores := 0
		db.refuse = func(table.Row) error {
			stores++
			if stores <= refusals {
				return &database.Refusal{Fault: database.Uniqueness}
			}
			return nil
		}
		result := db.mustRun(t, jobOf(counterTable(t), recordsOf(`{"k":1,"n":1}`)))
		assert.Equal(t, wantRejected, result.Rejected)
		assert.Equal(t, 1-wantRejected, result.Rows.Inserted)
	}
}

func TestAnErrorThatIsNoRowsFaultRejectsNothing(t *testing.T) {
	errDown := errors.New("the connection is lost")
	db := newFakeDatabase()
	next := error(&database.Refusal{Fault: database.Trigger})
	db.refuse = func(table.Row) error {
		err := next
		next = errDown
		return err
	}
	result, err := Run(t.Context(), db.database(), jobOf(counterTable(t), recordsOf(`{"k":1,"n":1} {"k":2,"n":1}`)))
	require.ErrorIs(t, err, errDown)
	assert.Equal(t, Result{Attempted: 2}, result)
	assert.Empty(t, db.rejects)
}
