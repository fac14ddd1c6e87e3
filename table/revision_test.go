package table_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestARevisionFollowsMeaningAlone(t *testing.T) {
	counter := func() table.Definition {
		return table.Definition{
			Name: "t", Target: "t", Key: []string{"k"}, Ops: []table.Op{table.Merge},
			Columns: []table.ColumnDefinition{{Name: "k", Type: table.Int}, {Name: "n", Type: table.Int, Merge: "sum"}},
		}
	}
	// Queued records hold this number, so no release may change it.
	const stored uint64 = 0xde64e61997343f31

	settings := counter()
	settings.MaxDepth, settings.Mode, settings.DedupWindow = 5, table.Direct, 7
	require.Equal(t, stored, settings.Revision())

	for name, change := range map[string]func(*table.Definition){
		"target":  func(d *table.Definition) { d.Target = "u" },
		"key":     func(d *table.Definition) { d.Key = []string{"n"} },
		"rule":    func(d *table.Definition) { d.Columns[1].Merge = "last" },
		"version": func(d *table.Definition) { d.Version = "n" },
		"ops":     func(d *table.Definition) { d.Ops = []table.Op{table.Set} },
	} {
		d := counter()
		change(&d)
		require.NotEqual(t, stored, d.Revision(), name)
	}
}
