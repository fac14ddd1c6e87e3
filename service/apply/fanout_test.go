package apply

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/table"
)

// fedTable is a counterTable of the stream s, whose target has the same name. fields adds to its definition.
// Its key is the write's field with the table's name, and its sum is the field with that name and "_n".
func fedTable(t *testing.T, name, fields string, options ...func(*table.Definition, *table.Shape)) *table.Table {
	t.Helper()
	definition := table.Definition{Name: name, Stream: "s", Columns: []table.ColumnDefinition{
		{Name: "k", From: name}, {Name: "n", From: name + "_n", Merge: "sum"}, {Name: "v"},
	}}
	require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &definition))
	shape := counterTable(t).Shape.Clone()
	shape.QuotedName = name
	for _, option := range options {
		option(&definition, shape)
	}
	require.NoError(t, definition.Normalize())
	bound, err := merger.Bind(definition, shape)
	require.NoError(t, err)
	return bound
}

func streamJob(t *testing.T, tables []*table.Table, texts ...string) Job {
	t.Helper()
	definition := table.StreamDefinition{Name: "s"}
	require.NoError(t, definition.Normalize())
	router, err := table.NewRouter(definition, tables)
	require.NoError(t, err)
	return Job{Router: router, Source: Records(recordsOf(texts...)), Budget: Budget{Bytes: 1 << 20}}
}

// fakeTargets holds a fakeDatabase for each target. That of "a" has the ledger.
type fakeTargets map[string]*fakeDatabase

func newFakeTargets(names ...string) fakeTargets {
	targets := fakeTargets{}
	for _, name := range names {
		targets[name] = newFakeDatabase()
	}
	return targets
}

func (f fakeTargets) mustRun(t *testing.T, job Job) Result {
	t.Helper()
	result, err := Run(t.Context(), Database{Rows: f, Ledger: f["a"], Savepoints: f}, job)
	require.NoError(t, err)
	return result
}

func (f fakeTargets) Load(ctx context.Context, t *table.Table, columns []int, rows []table.Row, found func(int)) error {
	return f[t.Shape.QuotedName].Load(ctx, t, columns, rows, found)
}

func (f fakeTargets) Store(ctx context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	return f[t.Shape.QuotedName].Store(ctx, t, changes)
}

func (f fakeTargets) HasTriggers(_ context.Context, t *table.Table) (bool, error) {
	return f[t.Shape.QuotedName].triggers, nil
}

func (f fakeTargets) HidesRows(_ context.Context, t *table.Table) (bool, error) {
	return f[t.Shape.QuotedName].hidesRows, nil
}

func (f fakeTargets) Try(ctx context.Context, fn func() error) error {
	for _, target := range f {
		inner := fn
		fn = func() error { return target.Try(ctx, inner) }
	}
	return fn()
}

// eachWay runs a test with the targets a and b folded together in memory, and taking turns.
func eachWay(t *testing.T, test func(*testing.T, fakeTargets)) {
	for name, triggers := range map[string]bool{"fan out": false, "turns": true} {
		t.Run(name, func(t *testing.T) {
			db := newFakeTargets("a", "b")
			db["b"].triggers = triggers
			test(t, db)
		})
	}
}

func TestAWriteThatOneTableRefusesReachesNone(t *testing.T) {
	const good = `{"a":1,"a_n":1,"b":1,"b_n":1}`
	for _, test := range []struct{ name, fields, bad string }{
		{"decoding", "", `{"a":1,"a_n":50,"b":1,"b_n":"x"}`},
		{"overflow", "", `{"a":1,"a_n":50,"b":1,"b_n":9223372036854775807}`},
		{"constraint", "", `{"a":1,"a_n":50,"b":1,"b_n":-50}`},
		{"hidden row", `"ops":["update"]`, `{"a":1,"a_n":50,"b":2,"b_n":1}`},
	} {
		t.Run(test.name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, db fakeTargets) {
				db["b"].put(1, 0)
				db["b"].hidesRows = true
				db["b"].check = func(row table.Row) string { return map[bool]string{true: "negative"}[row[columnN].N < 0] }
				tables := []*table.Table{fedTable(t, "a", ""), fedTable(t, "b", test.fields)}
				result := db.mustRun(t, streamJob(t, tables, good+test.bad+good))

				assert.Equal(t, map[int64]int64{1: 2}, db["a"].column(columnN))
				assert.Equal(t, map[int64]int64{1: 2}, db["b"].column(columnN))
				assert.Equal(t, [3]int64{3, 1, 0}, [3]int64{result.Writes, result.Rejected, result.Ignored})
				require.Len(t, db["a"].rejects, 1)
				assert.True(t, strings.HasPrefix(db["a"].rejects[0], `0.1 table "b": `), db["a"].rejects[0])
				assert.Equal(t, 1, strings.Count(db["a"].rejects[0], `table "b"`))
			})
		})
	}
}

func TestAWriteIsIgnoredOnlyIfNoTableUsesIt(t *testing.T) {
	eachWay(t, func(t *testing.T, db fakeTargets) {
		tables := []*table.Table{fedTable(t, "a", `"ops":["insert"],"where":{"x":1}`), fedTable(t, "b", `"ops":["insert"],"where":{"x":1}`)}
		result := db.mustRun(t, streamJob(t, tables, `{"x":1,"a":1,"b":1} {"x":1,"a":1,"b":2} {"x":1,"a":1,"b":2} {"x":2}`))
		assert.Equal(t, Counts{Records: 1, Writes: 4, Ignored: 2, Rows: table.RowCounts{Inserted: 3}}, result.Counts)
	})
}

func TestATableFindsNoFaultInWritesThatItDoesNotGet(t *testing.T) {
	eachWay(t, func(t *testing.T, db fakeTargets) {
		const lacksB = `{"a":1,"a_n":1}`
		job := streamJob(t, []*table.Table{fedTable(t, "a", ""), fedTable(t, "b", "")}, lacksB+lacksB)
		job.Receives = func(t *table.Table, at Position) bool { return t.Name == "a" || at.Index > 0 }
		assert.EqualValues(t, 1, db.mustRun(t, job).Rejected)
		assert.Equal(t, map[int64]int64{1: 1}, db["a"].column(columnN))

		// A retry is judged by where its reject was.
		job.Retried = []database.Reject{{Index: 1}}
		assert.EqualValues(t, 2, db.mustRun(t, job).Rejected)
	})
}

func TestOnlyARetryPassesAClosedPeriod(t *testing.T) {
	closing := fedTable(t, "b", "", func(d *table.Definition, s *table.Shape) {
		s.Fields[columnK].Type = table.Timestamp
		require.NoError(t, json.Unmarshal([]byte(`{"name":"k","from":"b","bucket":"hour","close_after":"1h"}`), &d.Columns[columnK]))
	})
	db := newFakeTargets("a", "b")
	job := streamJob(t, []*table.Table{fedTable(t, "a", ""), closing}, `{"a":1,"b":"1960-01-01T00:00:00Z"}`)
	assert.Equal(t, Counts{Records: 1, Writes: 1, Rejected: 1}, db.mustRun(t, job).Counts)
	job.Retried = []database.Reject{{}}
	assert.Equal(t, Counts{Records: 1, Writes: 1, Rows: table.RowCounts{Inserted: 2}}, db.mustRun(t, job).Counts)
}

// The model applies each write alone. Its sums only grow, so a merged row passes the limit only if some write would.
func TestTablesAgreeWithAModelWhateverTheBudget(t *testing.T) {
	const limit, computed = 400, 100
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 1))
		want := map[string]map[int64]int64{"a": {}, "b": {}}
		var writes strings.Builder
		var rejected int64
		for range 300 {
			a, b, n, toB := r.Int64N(20), r.Int64N(8), r.Int64N(30), r.IntN(4) > 0
			_, bExists := want["b"][b]
			switch {
			case r.IntN(20) == 0 && toB && bExists && want["b"][b] > 0:
				fmt.Fprintf(&writes, `{"a":%d,"a_n":1,"x":true,"b":%d,"b_n":%d}`, a, b, int64(math.MaxInt64))
				rejected++
			case !bExists && toB:
				// The new row's sum is left to the database, so the next write to it must wait.
				fmt.Fprintf(&writes, `{"a":%d,"a_n":%d,"x":true,"b":%d}`, a, n, b)
				want["a"][a] += n
				want["b"][b] = computed
			default:
				fmt.Fprintf(&writes, `{"a":%d,"a_n":%d,"x":%t,"b":%d,"b_n":%[2]d}`, a, n, toB, b)
				if toB && seed%2 == 0 && want["b"][b]+n > limit {
					rejected++
					continue
				}
				want["a"][a] += n
				if toB {
					want["b"][b] += n
				}
			}
		}
		eachWay(t, func(t *testing.T, db fakeTargets) {
			if seed%2 == 0 {
				db["b"].check = func(row table.Row) string { return map[bool]string{true: "too much"}[row[columnN].N > limit] }
			}
			job := streamJob(t, []*table.Table{fedTable(t, "a", ""), fedTable(t, "b", `"where":{"x":true}`, computedDefault)}, writes.String())
			job.Budget = Budget{Bytes: 1 << r.IntN(21), StoreWhenFull: true}
			result := db.mustRun(t, job)
			assert.Equal(t, want["a"], db["a"].column(columnN), "seed %d", seed)
			assert.Equal(t, want["b"], db["b"].column(columnN), "seed %d", seed)
			assert.Equal(t, rejected, result.Rejected, "seed %d", seed)
		})
	}
}

func TestTenTablesShareOneBudget(t *testing.T) {
	const budget = 1 << 20
	plainColumns := func(d *table.Definition, _ *table.Shape) { d.Columns = counterTable(t).Columns }
	db := fakeTargets{}
	var tables []*table.Table
	for name := range strings.SplitSeq("abcdefghij", "") {
		db[name] = newFakeDatabase()
		tables = append(tables, fedTable(t, name, "", plainColumns))
	}
	var writes strings.Builder
	for k := range 10_000 {
		fmt.Fprintf(&writes, `{"k":%d,"n":1}`, k)
	}
	job := streamJob(t, tables, writes.String())
	job.Budget.Bytes = budget
	result := db.mustRun(t, job)

	const leastRowBytes = 150
	assert.False(t, result.Finished)
	assert.Less(t, result.Rows.Inserted*leastRowBytes, int64(budget*5/4))
	for _, target := range db {
		assert.Len(t, target.rows, int(result.Writes))
	}
}
