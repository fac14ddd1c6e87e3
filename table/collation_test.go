package table_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
)

// bindKeyOf binds a table that has only a key of some fields.
func bindKeyOf(t *testing.T, fields ...table.Field) *table.Table {
	t.Helper()
	var key []string
	for _, f := range fields {
		key = append(key, f.Name)
	}
	bound, err := table.Bind(table.Definition{}, &table.Shape{Fields: fields, PrimaryKey: key, Unique: [][]string{key}}, table.NoRules)
	require.NoError(t, err)
	return bound
}

func TestEachPartOfAKeyHasItsOwnCollation(t *testing.T) {
	bound := bindKeyOf(t,
		table.Field{Name: "a", Type: table.Text, Folding: table.FoldCollated, Collation: table.Collation{Name: "latin", FoldsASCII: true}},
		table.Field{Name: "b", Type: table.Text, Folding: table.FoldCollated, Collation: table.Collation{Name: "turkish"}},
		table.Field{Name: "c", Type: table.Text, Folding: table.FoldSpaces},
	)
	collate := func(_ context.Context, collation string, texts []string) ([]string, error) {
		return []string{collation + ":" + texts[0]}, nil
	}
	for parts, want := range map[string]string{
		"é|é|é":      "latin:é|turkish:é|é|",
		"Ab |I|Ab  ": "ab |turkish:I|Ab|",
		"a\t|| ":     "latin:a\t|turkish:||",
	} {
		row, _, err := bound.ParseKey(strings.Split(parts, "|"))
		require.NoError(t, err)
		key, err := bound.CollateKey(t.Context(), collate, row)
		require.NoError(t, err)
		assert.Equal(t, want, strings.ReplaceAll(key, "\x00", "|"))
		assert.Equal(t, parts, row[0].S+"|"+row[1].S+"|"+row[2].S, "the values keep their spelling")
	}
}
