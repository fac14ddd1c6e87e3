package apply

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRowsAreUpdatedBlindOnlyIfMostOfASampleExist(t *testing.T) {
	for name, test := range map[string]struct {
		written, stored int
		triggers        bool
		wantBlind       int
	}{
		"a full table":          {written: 200, stored: 200, wantBlind: 200 - sampleSize},
		"a few rows are new":    {written: 200, stored: 180, wantBlind: 200 - sampleSize},
		"half the rows are new": {written: 200, stored: 100},
		"too few to sample":     {written: 2*sampleSize - 1, stored: 200},
		"triggers":              {written: 200, stored: 200, triggers: true},
	} {
		t.Run(name, func(t *testing.T) {
			db := newFakeDatabase()
			db.triggers = test.triggers
			for k := range test.stored {
				db.put(int64(k), 1)
			}
			var writes []byte
			for k := range test.written {
				writes = fmt.Appendf(writes, `{"k":%d,"v":7}`, k)
			}
			db.mustRun(t, jobOf(counterTable(t), recordsOf(string(writes))))

			assert.Len(t, slices.Concat(db.keysOf("upsert")...), test.wantBlind)
			assert.Len(t, slices.Concat(db.keysOf("load")...), test.written-test.wantBlind)
			values := db.column(columnV)
			for k := range test.written {
				assert.EqualValues(t, 7, values[int64(k)], "row %d", k)
			}
		})
	}
}

func TestARowThatWasOverwrittenIsStillLoadedForASum(t *testing.T) {
	db := newFakeDatabase()
	db.put(1, 10)
	job := jobOf(counterTable(t), recordsOf(`{"k":1,"v":7}`, `{"k":1,"n":1}`))
	job.Budget.Bytes = 3000 // Each record is a chunk of its own.
	result := db.mustRun(t, job)
	assert.True(t, result.Finished)
	assert.Equal(t, []fakeCall{{"load", []int64{1}}, {"change", []int64{1}}}, db.calls)
	assert.EqualValues(t, 11, db.column(columnN)[1])
	assert.EqualValues(t, 7, db.column(columnV)[1])
}
