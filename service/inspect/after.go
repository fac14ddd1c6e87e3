package inspect

import (
	"slices"

	"github.com/cockroachdb/apd/v3"

	"mergeq/table"
)

// parseAfter returns the row that a selection starts after. It has the selection's Key, and then its After.
func (selection Selection) parseAfter(t *table.Table) (table.Row, error) {
	row, _, err := t.ParseKeyPrefix(append(slices.Clone(selection.Key), selection.After))
	if err != nil {
		return nil, err
	}
	index := t.KeyColumns[len(selection.Key)]
	row[index] = roundDown(&t.Open[index].Field, selection.After, row[index])
	return row, nil
}

// roundDown returns the field's greatest value that is not above a text, given the nearest one, which Parse returns.
// If that is above the text, a page that started after it would miss its rows.
func roundDown(f *table.Field, text string, nearest table.Value) table.Value {
	switch {
	case f.Type == table.Timestamp:
		exact, err := table.ParseTime(text) // It fails for infinity, which is not rounded.
		if err == nil && nearest.N > exact.UnixMicro() {
			return table.N(nearest.N - max(f.Tick, 1))
		}
	case f.Type == table.Decimal && f.Precision != 0:
		return roundDecimalDown(f, text, nearest)
	}
	return nearest
}

func roundDecimalDown(f *table.Field, text string, nearest table.Value) table.Value {
	exact, _, err := apd.NewFromString(text)
	if err != nil {
		return nearest
	}
	rounded, _, err := apd.NewFromString(nearest.S)
	if err != nil || rounded.Cmp(exact) <= 0 {
		return nearest
	}
	step := apd.New(1, int32(-f.Scale))
	if _, err := apd.BaseContext.Sub(rounded, rounded, step); err != nil {
		return nearest
	}
	return table.S(rounded.Text('f'))
}
