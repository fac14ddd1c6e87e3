package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATableWithTriggersIsStoredInTheOrderOfFirstWrites(t *testing.T) {
	db := newFakeDatabase()
	db.triggers = true
	db.mustRun(t, jobOf(counterTable(t), recordsOf(`{"k":3,"n":1} {"k":1,"n":1} {"k":2,"n":1} {"k":3,"n":1}`)))
	assert.Equal(t, [][]int64{{3, 1, 2}}, db.keysOf("insert"))
}

func TestWritesThatATriggerSkipsCountAsIgnored(t *testing.T) {
	for name, test := range map[string]struct {
		writes      string
		wantIgnored int64
		wantReplay  bool
	}{
		"one write for each row": {writes: `{"k":1,"n":1} {"k":2,"n":1}`, wantIgnored: 1},
		"merged writes":          {writes: `{"k":1,"n":1} {"k":2,"n":1} {"k":2,"n":1}`, wantIgnored: 2, wantReplay: true},
	} {
		t.Run(name, func(t *testing.T) {
			db := newFakeDatabase()
			db.skip = func(key int64) bool { return key == 2 }
			result := db.mustRun(t, jobOf(counterTable(t), recordsOf(test.writes)))
			assert.Equal(t, map[int64]int64{1: 1}, db.column(columnN))
			assert.Equal(t, test.wantIgnored, result.Ignored)
			assert.Equal(t, test.wantReplay, len(db.keysOf("insert")) > 1)
			assert.Empty(t, db.rejects)
		})
	}
}

func TestADeleteThatATriggerSkipsLeavesNoTombstone(t *testing.T) {
	db := newFakeDatabase()
	db.put(1, 1)
	db.put(2, 1)
	db.skip = func(key int64) bool { return key == 2 }
	bound := counterTable(t, versioned)
	db.mustRun(t, jobOf(bound, recordsOf(`{"$op":"delete","k":1,"v":5} {"$op":"delete","k":2,"v":5}`)))

	db.skip = nil
	db.mustRun(t, jobOf(bound, recordsOf(`{"k":1,"n":1,"v":4} {"k":2,"n":1,"v":4}`)))
	assert.Equal(t, map[int64]int64{2: 2}, db.column(columnN))
}
