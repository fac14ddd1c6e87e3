package merger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestARowsHistoryDecidesHowItIsStored(t *testing.T) {
	bound, err := Bind(
		table.Definition{AllColumns: true, Ops: []table.Op{table.Merge, table.Delete}},
		&table.Shape{
			PrimaryKey: []string{"k"},
			Unique:     [][]string{{"k"}},
			Fields:     []table.Field{{Name: "k", Type: table.Int}, {Name: "v", Type: table.Int}},
		})
	require.NoError(t, err)
	decode := func(text string) *table.Write {
		decoder := bound.NewDecoder()
		t.Cleanup(decoder.Release)
		decoder.Start([]byte(text), time.Time{})
		w := new(table.Write)
		require.NoError(t, decoder.Next(w, new(table.Memory)))
		return w
	}
	writes := map[rune]*table.Write{'w': decode(`{"k":1,"v":1}`), 'd': decode(`{"$op":"delete","k":1}`)}

	type listed struct{ deleted, changed, upserted, inserted int }
	// In a history, s is StartLoad, l is Loaded, w is a write and d is a delete.
	for history, want := range map[string]listed{
		"":       {},
		"ww":     {upserted: 1},
		"ws":     {inserted: 1},
		"wsl":    {changed: 1},
		"sw":     {inserted: 1},
		"sd":     {},
		"swd":    {},
		"sl":     {},
		"slw":    {changed: 1},
		"sld":    {deleted: 1},
		"sldw":   {deleted: 1, inserted: 1},
		"sldwd":  {deleted: 1},
		"sldsww": {deleted: 1, inserted: 1},
	} {
		batch := NewBatch(bound)
		row := batch.Row(writes['w'])
		for _, event := range history {
			switch event {
			case 's':
				row.StartLoad()
			case 'l':
				batch.Loaded(row)
			default:
				_, err := batch.Fold(row, writes[event], time.Time{})
				require.NoError(t, err)
			}
		}
		c := batch.Changes()
		got := listed{deleted: len(c.Deleted), changed: len(c.Changed), upserted: len(c.Upserted), inserted: len(c.Inserted)}
		assert.Equal(t, want, got, "history %q", history)
	}
}
