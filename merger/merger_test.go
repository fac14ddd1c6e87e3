package merger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// The rules themselves are checked on real databases, by the cases in internal/acceptance/merging.

func TestFoldingNumbersAllocatesNothing(t *testing.T) {
	shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{
		{Name: "k", Type: table.Text}, {Name: "n", Type: table.Int}, {Name: "at", Type: table.Timestamp},
	}}
	bound, err := table.Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "n", Merge: table.Sum}, {Name: "at", Merge: table.Max}}}, shape)
	require.NoError(t, err)
	batch, decoder, text := NewBatch(bound), bound.NewDecoder(), []byte(`{"k": "a", "n": 1, "at": "2024-03-10T08:00:00Z"}`)
	defer decoder.Release()

	var w table.Write
	allocations := testing.AllocsPerRun(99, func() {
		decoder.Start(text, time.Time{})
		if err = decoder.Next(&w, nil); err == nil {
			row, _ := batch.Row(&w)
			_, err = batch.Fold(row, &w, time.Time{})
		}
	})
	require.NoError(t, err)
	require.Zero(t, allocations)
	require.Equal(t, table.N(100), batch.Changes().Inserted[0][1])
}

// The limit on a value's growth is checked against the size that is planned.
func TestPlannedSizesAreExact(t *testing.T) {
	for rule, operands := range map[table.Rule][]string{
		table.Append: {`[]`, `[1,"two"]`, `[[3],4,5,6]`, `[7]`},
		table.Union:  {`[1,1.0]`, `[]`, `[{"a":1},1,"\n"]`},
		table.Sum:    {`{}`, `{"a":9,"\"":1}`, `{"a":1.5,"b":-1}`},
		table.Patch:  {`{"a":{"b":null}}`, `{"a":{"\n":1},"c":[]}`, `{"a":null,"c":{"d":{}}}`, `7`, `{"e":null}`},
	} {
		column := &table.Column{Rule: rule}
		if rule == table.Append {
			column.Limit = 3
		}
		doc, err := openDocument(column, table.NullValue)
		require.NoError(t, err)
		for _, operand := range operands {
			before := string(doc.appendTo(nil))
			edit, size, err := doc.plan(operand)
			require.NoError(t, err)
			require.Equal(t, before, string(doc.appendTo(nil)), "a plan changes nothing")
			edit()
			require.Len(t, doc.appendTo(nil), size, "%s %s", rule, operand)
		}
	}
}
