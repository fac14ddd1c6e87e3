package apply

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// medianOfN makes n of a fedTable a sketch.
func medianOfN(t *testing.T) func(*table.Definition, *table.Shape) {
	return func(d *table.Definition, s *table.Shape) {
		require.NoError(t, json.Unmarshal([]byte(`{"merge":"quantile","quantile":0.5}`), &d.Columns[columnN]))
		s.Fields[columnN].Type = table.Float
		s.Fields = append(s.Fields, table.Field{Name: "n_state", Type: table.Bytes})
	}
}

// loadCounter is an empty database that counts the loads of each target.
type loadCounter struct {
	nowhere
	loads map[string]int
}

func (c loadCounter) Load(_ context.Context, t *table.Table, _ []int, _ []table.Row, _ func(int)) error {
	c.loads[t.Shape.QuotedName]++
	return nil
}

func TestHotWritesBesideASketchNeedFewLoads(t *testing.T) {
	const writes = 10_000
	var text strings.Builder
	for i := range writes {
		fmt.Fprintf(&text, `{"a":%d,"a_n":1,"b":%d,"b_n":1}`, i, i%10)
	}
	job := streamJob(t, []*table.Table{fedTable(t, "a", ""), fedTable(t, "b", "", medianOfN(t))}, text.String())
	job.Budget.Bytes = 48 << 20
	db := loadCounter{loads: map[string]int{}}
	result, err := Run(t.Context(), rowsOnly(db), job)
	require.NoError(t, err)
	assert.EqualValues(t, writes+10, result.Rows.Inserted)
	assert.Equal(t, 1, db.loads["b"])
	assert.Less(t, db.loads["a"], writes/largestPortion, "the sketch must not cut up the other table's loads")
}

// A peakWriter notes the most that its tableWriter has held.
type peakWriter struct {
	tableWriter
	peak *int
}

func (w peakWriter) add(ctx context.Context, writes []*write) (int, error) {
	n, err := w.tableWriter.add(ctx, writes)
	*w.peak = max(*w.peak, w.bytes())
	return n, err
}

// documentStore has a row for every key, with one document in v.
type documentStore struct {
	nowhere
	document string
}

func (s documentStore) Load(_ context.Context, _ *table.Table, _ []int, rows []table.Row, found func(int)) error {
	for i, row := range rows {
		row[columnN] = table.N(0)
		row[columnV] = table.S(s.document)
		found(i)
	}
	return nil
}

// The first writes load the rows but leave their documents as text. The later ones open them, and load nothing.
func TestWritesThatSwellLoadedRowsKeepToTheBudget(t *testing.T) {
	const rows, budget = 1000, 4 << 20
	var members, text strings.Builder
	for i := range 300 {
		fmt.Fprintf(&members, `"%d":1,`, i)
	}
	for _, field := range []string{`"a_n":1`, `"v":{"x":2}`} {
		for k := range rows {
			fmt.Fprintf(&text, `{"a":%d,%s}`, k, field)
		}
	}
	patchV := func(d *table.Definition, s *table.Shape) {
		s.Fields[columnV].Type = table.JSON
		d.Columns[columnV].Merge = "patch"
	}
	tables := []*table.Table{fedTable(t, "a", "", patchV), fedTable(t, "b", `"where":{"x":true}`)}
	for count := 1; count <= len(tables); count++ {
		job := streamJob(t, tables[:count], text.String())
		job.Budget = Budget{Bytes: budget, StoreWhenFull: true}
		store := documentStore{document: "{" + members.String() + `"x":1}`}
		peak := 0
		ctx, clock := newClock(t.Context(), job.Budget)
		t.Cleanup(clock.stop)
		p := newPass(rowsOnly(store), &job, clock, func(d destination) tableWriter { return peakWriter{mergeWrites(d), &peak} })
		require.NoError(t, p.applySource(ctx))
		assert.EqualValues(t, 2*rows, p.result().Writes)
		assert.Less(t, peak, budget*3/2, "%d tables", count)
	}
}

func TestConstraintsOfHotRowsAreCheckedInGrowingPortions(t *testing.T) {
	const writes = 4000
	textV := func(d *table.Definition, s *table.Shape) {
		s.Fields[columnV].Type = table.Text
		d.Columns[columnV].Merge = "max"
	}
	db := newFakeDatabase()
	db.check = func(row table.Row) string { return map[bool]string{true: "negative"}[row[columnN].N < 0] }
	job := jobOf(counterTable(t, textV), recordsOf(`{"k":2,"n":-1}`+strings.Repeat(`{"k":1,"n":1}`, writes)))
	job.Budget.Bytes = 48 << 20
	assert.EqualValues(t, 1, db.mustRun(t, job).Rejected)
	assert.EqualValues(t, writes, db.column(columnN)[1])
	assert.Less(t, len(db.keysOf("check")), writes/firstPortion/4)
}
