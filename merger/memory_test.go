package merger

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// requireHonest fills a batch, and compares its Bytes with the heap that it keeps alive.
func requireHonest(t *testing.T, bound *table.Table, fill func(*Batch)) *Batch {
	t.Helper()
	runtime.GC() // Pools are emptied by the second collection.
	before := liveBytes()
	batch := NewBatch(bound)
	fill(batch)
	runtime.GC()
	held := liveBytes() - before
	require.InEpsilon(t, held, batch.Bytes(), 0.2, "the heap holds %d bytes", held)
	runtime.KeepAlive(fill)
	return batch
}

// The parts are as small as JSON allows, which is the worst case for what each costs.
func TestDocumentsStayNearTheirText(t *testing.T) {
	const parts = 100_000
	names := make([]string, parts)
	for i := range names {
		names[i] = `"` + strconv.FormatInt(int64(i), 36) + `":0`
	}
	flat := "{" + strings.Join(names, ",") + "}"
	chain := strings.Repeat(`{"":`, 60) + "0" + strings.Repeat("}", 60)
	for name, c := range map[string]struct {
		rule table.RuleName
		text string
	}{
		"append":       {"append", "[0" + strings.Repeat(",0", 5*parts) + "]"},
		"union":        {"union", "[" + joined(parts, "%d") + "]"},
		"sum":          {"sum", flat},
		"flat patch":   {"patch", flat},
		"nested patch": {"patch", "{" + joined(parts/60, `"%d":`+chain) + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			batch := requireHonest(t, jsonTable(t, 0, c.rule), func(b *Batch) {
				require.NoError(t, foldText(b, loadRow(b, 1, "null"), table.Merge, 1, c.text))
			})
			assert.Less(t, batch.Bytes(), 9*len(c.text))
		})
	}
}

func TestReplacedPartsOfDocumentsAreFreed(t *testing.T) {
	for rule, format := range map[table.RuleName]string{
		"append": `[%[1]d,%[2]d]`,
		"patch":  `{"%[1]d":null,"%[2]d":{"a":{"b":[1,2,3]}}}`,
	} {
		limit := 0
		if rule == "append" {
			limit = 10
		}
		batch := NewBatch(jsonTable(t, limit, rule))
		row := loadRow(batch, 1, "null")
		for i := range 20_000 {
			require.NoError(t, foldText(batch, row, table.Merge, 1, fmt.Sprintf(format, i, i+1)))
		}
		assert.Less(t, batch.Bytes(), 4<<10, rule)
	}
}

func TestBytesFollowsTheHeap(t *testing.T) {
	const rows = 20_000
	long := strings.Repeat("7", 200)
	for name, c := range map[string]struct {
		column  table.ColumnDefinition
		width   int
		write   string
		version bool
	}{
		"numbers":      {column: table.ColumnDefinition{Type: table.Int, Merge: "sum"}, write: `"v0": 1`},
		"text":         {column: table.ColumnDefinition{Type: table.Text}, write: `"v0": "` + long + `"`},
		"decimals":     {column: table.ColumnDefinition{Type: table.Decimal, Merge: "sum"}, write: `"v0": ` + long},
		"lists":        {column: table.ColumnDefinition{Type: table.JSON, Merge: "append"}, write: `"v0": [1]`},
		"unions":       {column: table.ColumnDefinition{Type: table.JSON, Merge: "union"}, write: `"v0": [1, {"a": 2}]`},
		"tallies":      {column: table.ColumnDefinition{Type: table.JSON, Merge: "sum"}, write: `"v0": {"a": 7}`},
		"wide patches": {column: table.ColumnDefinition{Type: table.JSON, Merge: "patch"}, write: `"v0": {"a": {"b": 1}}`, width: 30},
		"deletes":      {column: table.ColumnDefinition{Type: table.Int}, write: `"$op": "delete", "v0": 1`, version: true},
	} {
		t.Run(name, func(t *testing.T) {
			shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{{Name: "k", Type: table.Int}}}
			var definition table.Definition
			for i := range max(c.width, 1) {
				c.column.Name = fmt.Sprint("v", i)
				shape.Fields = append(shape.Fields, table.Field{Name: c.column.Name, Type: c.column.Type})
				definition.Columns = append(definition.Columns, c.column)
			}
			if c.version {
				definition.Version = "v0"
			}
			bound, err := Bind(definition, shape)
			require.NoError(t, err)
			decoder := bound.NewDecoder()
			defer decoder.Release()

			requireHonest(t, bound, func(b *Batch) {
				for i := range 2 * rows {
					var w table.Write
					decoder.Start(fmt.Appendf(nil, `{"k": %d, %s}`, i%rows, c.write), time.Time{})
					require.NoError(t, decoder.Next(&w, nil))
					_, err := b.Fold(b.Row(&w), &w, time.Time{})
					require.NoError(t, err)
				}
			})
		})
	}
}

func TestBytesCountsWhatSnapshotsKeep(t *testing.T) {
	snapshots := make([]Snapshot, 100)
	requireHonest(t, jsonTable(t, 0, "first"), func(b *Batch) {
		for i := range snapshots {
			row := loadRow(b, i, strings.Repeat("1", 64<<10))
			b.Save(row, &snapshots[i])
			b.Save(row, &snapshots[i])
			require.NoError(t, foldText(b, row, table.Set, 1, "0"))
		}
	})
}

func TestARowStopsGrowingAtItsLimit(t *testing.T) {
	item := func(mib int) string { return `["` + strings.Repeat("x", mib<<20) + `"]` }
	batch := NewBatch(jsonTable(t, 0, "append", "union", "append", "last"))
	row := loadRow(batch, 1, item(15), "[]", "[]")
	require.NoError(t, foldText(batch, row, table.Merge, 2, item(15)))
	require.NoError(t, foldText(batch, row, table.Merge, 4, item(15)), "a column that is only overwritten does not count")

	require.ErrorIs(t, foldText(batch, row, table.Merge, 3, item(2)), errRowSize)
	require.ErrorIs(t, foldText(batch, row, table.Set, 3, item(2)), errRowSize)
	require.NoError(t, foldText(batch, row, table.Merge, 3, "[1]"))
	require.NoError(t, foldText(batch, row, table.Set, 1, "[]"))
	require.NoError(t, foldText(batch, row, table.Merge, 3, item(2)))
	assert.Equal(t, len(item(2))+len("1,"), len(batch.Changes().Changed[0][3].S))
}

func TestARowThatIsTooLargeAlreadyCanShrink(t *testing.T) {
	large := `["` + strings.Repeat("x", 15<<20) + `"]`
	batch := NewBatch(jsonTable(t, 0, "append", "append", "append", "sum"))
	row := loadRow(batch, 1, large, large, large, `{"a":1,"b":100}`)
	require.ErrorIs(t, foldText(batch, row, table.Merge, 4, `{"c":1}`), errRowSize)
	require.NoError(t, foldText(batch, row, table.Merge, 4, `{"a":1}`))
	require.NoError(t, foldText(batch, row, table.Merge, 4, `{"b":-100}`))
}

func TestTheDatabasesSpacesDoNotCountTowardARow(t *testing.T) {
	spaced := "[" + strings.Repeat(" ", 17<<20) + "1]"
	batch := NewBatch(jsonTable(t, 0, "append", "append", "append"))
	require.NoError(t, foldText(batch, loadRow(batch, 1, spaced, spaced, "[]"), table.Merge, 3, "[1]"))
}
