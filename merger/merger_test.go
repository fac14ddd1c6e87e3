package merger

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestFoldingNumbersAllocatesNothing(t *testing.T) {
	shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{
		{Name: "k", Type: table.Text}, {Name: "n", Type: table.Int}, {Name: "at", Type: table.Timestamp},
	}}
	bound, err := Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "n", Merge: "sum"}, {Name: "at", Merge: "max"}}}, shape)
	require.NoError(t, err)
	batch, decoder, text := NewBatch(bound), bound.NewDecoder(), []byte(`{"k": "a", "n": 1, "at": "2024-03-10T08:00:00Z"}`)
	defer decoder.Release()

	var w table.Write
	allocations := testing.AllocsPerRun(99, func() {
		decoder.Start(text, time.Time{})
		if err = decoder.Next(&w, nil); err == nil {
			row := batch.Row(&w)
			row.StartLoad()
			_, err = batch.Fold(row, &w, time.Time{})
		}
	})
	require.NoError(t, err)
	require.Zero(t, allocations)
	require.Equal(t, table.N(100), batch.Changes().Inserted[0][1])
}

// Each block of text gets one value that stays, among many that a hot row soon replaces.
func TestReplacedTextIsFreed(t *testing.T) {
	const coldRows, hotWrites, textBytes = 500, 100, 600
	bound, err := Bind(table.Definition{AllColumns: true}, &table.Shape{
		PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{{Name: "k", Type: table.Int}, {Name: "s", Type: table.Text}},
	})
	require.NoError(t, err)
	batch, decoder, before := NewBatch(bound), bound.NewDecoder(), liveBytes()
	defer decoder.Release()
	text := func(n int) string { return fmt.Sprintf("%0*d", textBytes, n) }
	fold := func(k, n int) {
		var w table.Write
		decoder.Start(fmt.Appendf(nil, `{"k": %d, "s": "%s"}`, k, text(n)), time.Time{})
		require.NoError(t, decoder.Next(&w, nil))
		_, err := batch.Fold(batch.Row(&w), &w, time.Time{})
		require.NoError(t, err)
	}
	for k := range coldRows {
		for n := range hotWrites {
			fold(coldRows, n)
		}
		fold(k, k)
	}
	require.Less(t, liveBytes()-before, coldRows*hotWrites*textBytes/10)
	rows := batch.Changes().Upserted
	require.Len(t, rows, coldRows+1)
	for k, row := range rows[:coldRows] {
		require.Equal(t, table.Row{table.N(int64(k)), table.S(text(k))}, row)
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The limit on a value's growth is checked against the size that is planned.
func TestPlannedSizesAreExact(t *testing.T) {
	for rule, operands := range map[table.RuleName][]string{
		"append": {`[]`, `[1,"two"]`, `[[3],4,5,6]`, `[7]`},
		"union":  {`[1,1.0]`, `[]`, `[{"a":1},1,"\n"]`},
		"sum":    {`{}`, `{"a":9,"\"":1}`, `{"a":1.5,"b":-1}`},
		"patch":  {`{"a":{"b":null}}`, `{"a":{"\n":1},"c":[]}`, `{"a":null,"c":{"d":{}}}`, `7`, `{"e":null}`},
	} {
		column := &table.Column{}
		if rule == "append" {
			column.Limit = 3
		}
		doc, err := ruleNamed(rule).openDocument(column, table.NullValue)
		require.NoError(t, err)
		for _, operand := range operands {
			before := string(doc.appendTo(nil))
			apply, size, err := doc.plan(operand)
			require.NoError(t, err)
			require.Equal(t, before, string(doc.appendTo(nil)), "a plan changes nothing")
			apply()
			require.Len(t, doc.appendTo(nil), size, "%s %s", rule, operand)
		}
	}
}

// The table's operation was "delete" when it left the tombstone.
func TestAFedTableRemembersDeletesForItsStreamsWindow(t *testing.T) {
	bound, err := Bind(table.Definition{Stream: "s", AllColumns: true, Version: "v"}, &table.Shape{
		PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}},
		Fields: []table.Field{{Name: "k", Type: table.Int}, {Name: "v", Type: table.Int}},
	})
	require.NoError(t, err)
	stream := table.StreamDefinition{Name: "s", StreamSettings: table.StreamSettings{DedupWindow: table.Duration(time.Hour)}}
	router, err := table.NewRouter(stream, []*table.Table{bound})
	require.NoError(t, err)

	deletedAt := time.Unix(0, 0)
	older := &table.Write{Op: table.Merge, Key: "1", Cells: []table.Cell{{Value: table.N(1)}, {Column: 1, Value: table.N(4)}}}
	for delay, want := range map[time.Duration]bool{time.Minute: false, 2 * time.Hour: true} {
		batch := NewRoutedBatch(router, 0)
		row := batch.Row(older)
		row.StartLoad()
		row.Tombstone = &Tombstone{Version: table.N(5), At: deletedAt}
		applied, err := batch.Fold(row, older, deletedAt.Add(delay))
		require.NoError(t, err)
		require.Equal(t, want, applied, "after %v", delay)
	}
}
