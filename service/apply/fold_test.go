package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/table"
)

func TestEachRowIsLoadedAndStoredOnceInKeyOrder(t *testing.T) {
	db := newFakeDatabase()
	db.put(2, 10)
	result := db.mustRun(t, jobOf(counterTable(t), recordsOf(
		`{"k":3,"n":1} {"k":2,"n":1}`,
		`{"k":1,"n":1} {"k":2,"n":1} {"k":3,"n":1} {"$op":"update","k":4,"n":1}`,
	)))
	assert.Equal(t, map[int64]int64{1: 1, 2: 12, 3: 2}, db.column(columnN))
	assert.Equal(t, []fakeCall{{"load", []int64{1, 2, 3, 4}}, {"change", []int64{2}}, {"insert", []int64{1, 3}}}, db.calls)
	assert.Equal(t, Counts{Records: 2, Writes: 6, Ignored: 1, Rows: table.RowCounts{Inserted: 2, Changed: 1}}, result.Counts)
}

func TestAWriteThatARuleRefusesIsRejectedAlone(t *testing.T) {
	db := newFakeDatabase()
	result := db.mustRun(t, jobOf(counterTable(t), recordsOf(`{"k":1,"n":9223372036854775806} {"k":1,"n":2} {"k":1,"n":1}`)))
	assert.Equal(t, map[int64]int64{1: 9223372036854775807}, db.column(columnN))
	assert.Equal(t, []string{`{"k":1,"n":2}`}, db.rejectedWrites)
	assert.EqualValues(t, 1, result.Rejected)
}

func TestWritesWaitInOrderForADefaultThatTheDatabaseComputes(t *testing.T) {
	db := newFakeDatabase()
	db.mustRun(t, jobOf(counterTable(t, computedDefault), recordsOf(`{"k":1,"v":1} {"k":1,"n":5,"v":2} {"k":2,"n":7} {"k":1,"v":3}`)))
	assert.Equal(t, map[int64]int64{1: 105, 2: 7}, db.column(columnN))
	assert.EqualValues(t, 3, db.column(columnV)[1])
}

func TestDeletesThatCascadeWithinTheTableAreStoredApart(t *testing.T) {
	selfCascading := func(_ *table.Definition, s *table.Shape) { s.SelfCascading = true }
	db := newFakeDatabase()
	db.mustRun(t, jobOf(counterTable(t, selfCascading), recordsOf(`{"k":1,"n":1} {"k":2,"n":1} {"$op":"delete","k":1} {"k":2,"n":1}`)))
	assert.Equal(t, []fakeCall{
		{"load", []int64{1, 2}}, {"insert", []int64{1, 2}},
		{"load", []int64{1}}, {"delete", []int64{1}},
		{"load", []int64{2}}, {"change", []int64{2}},
	}, db.calls)
}

func TestAnUpdateOfARowThatMayBeHiddenIsRejectedAndNotIgnored(t *testing.T) {
	db := newFakeDatabase()
	db.hidesRows = true
	db.mustRun(t, jobOf(counterTable(t), recordsOf(`{"$op":"update","k":1,"n":1} {"k":2,"n":1} {"$op":"update","k":2,"n":1}`)))
	assert.Equal(t, []string{"0.0 the row is missing, or row-level security hides it from the database user"}, db.rejects)
	assert.Equal(t, map[int64]int64{2: 2}, db.column(columnN))
	assert.Equal(t, [][]int64{{2}}, db.keysOf("change"), "the new row is inserted before it takes an update")
}

func TestATombstoneHoldsOffOlderWritesInLaterJobs(t *testing.T) {
	db := newFakeDatabase()
	bound := counterTable(t, versioned)
	run := func(write string) Result { return db.mustRun(t, jobOf(bound, recordsOf(write))) }

	run(`{"$op":"delete","k":1,"v":5}`)
	assert.EqualValues(t, 1, run(`{"k":1,"n":1,"v":4}`).Ignored)
	run(`{"$op":"delete","k":1,"v":7}`)
	assert.EqualValues(t, 1, run(`{"k":1,"n":1,"v":6}`).Ignored)
	assert.Empty(t, db.rows)

	run(`{"k":1,"n":1,"v":8}`)
	assert.Equal(t, map[int64]int64{1: 8}, db.column(columnV))
}
