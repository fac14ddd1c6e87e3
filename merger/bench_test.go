package merger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// joined returns n parts with commas between them. The format is given each part's number.
func joined(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

// jsonTable has the key k, and after it a JSON column for each rule.
func jsonTable(t testing.TB, limit int, rules ...table.RuleName) *table.Table {
	shape := &table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{{Name: "k", Type: table.Int}}}
	definition := table.Definition{Columns: []table.ColumnDefinition{{Name: "k"}}}
	for i, rule := range rules {
		name := fmt.Sprint("v", i+1)
		shape.Fields = append(shape.Fields, table.Field{Name: name, Type: table.JSON})
		definition.Columns = append(definition.Columns, table.ColumnDefinition{Name: name, Merge: rule, Limit: limit})
	}
	bound, err := Bind(definition, shape)
	require.NoError(t, err)
	return bound
}

// loadRow adds a row that the database has, with a value for each column after the key.
func loadRow(b *Batch, key int, stored ...string) *Row {
	row := b.Row(&table.Write{Key: fmt.Sprint(key), Cells: []table.Cell{{Value: table.N(int64(key))}}})
	row.StartLoad()
	for i, text := range stored {
		row.Values[i+1] = table.S(text)
	}
	b.Loaded(row)
	return row
}

// foldText folds a write of one column.
func foldText(b *Batch, row *Row, op table.Op, column int, text string) error {
	_, err := b.Fold(row, &table.Write{Op: op, Cells: []table.Cell{{Column: column, Value: table.S(text)}}}, time.Time{})
	return err
}

// Each turn loads a row, folds some small writes onto it, and closes it.
func BenchmarkDocuments(b *testing.B) {
	for _, c := range []struct {
		rule                table.RuleName
		stored, part, write string
	}{
		{"append", "[%s]", `"item %d"`, `["item %d"]`},
		{"union", "[%s]", `"item %d"`, `["item %d"]`},
		{"sum", "{%s}", `"field %d":7`, `{"field %d":1}`},
		{"patch", "{%s}", `"field %d":{"on":true,"rpm":900}`, `{"field %d":{"rpm":%[1]d}}`},
	} {
		for _, size := range []struct{ parts, writes int }{{10, 1}, {10, 10}, {10, 1000}, {200, 1000}, {100_000, 100_000}} {
			b.Run(fmt.Sprintf("%s/parts=%d/writes=%d", c.rule, size.parts, size.writes), func(b *testing.B) {
				bound, stored := jsonTable(b, 0, c.rule), fmt.Sprintf(c.stored, joined(size.parts, c.part))
				writes := make([]string, size.writes)
				for i := range writes {
					writes[i] = fmt.Sprintf(c.write, i*7919%(size.parts+2))
				}
				b.ReportAllocs()
				for b.Loop() {
					batch := NewBatch(bound)
					row := loadRow(batch, 1, stored)
					for _, write := range writes {
						if err := foldText(batch, row, table.Merge, 1, write); err != nil {
							b.Fatal(err)
						}
					}
					batch.Changes()
				}
			})
		}
	}
}
