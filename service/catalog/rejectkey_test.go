package catalog_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/table"
)

func TestRejectsAreMatchedByCollationInBoundedCalls(t *testing.T) {
	field := table.Field{Name: "k", Type: table.Text, Folding: table.FoldCollated, Collation: table.Collation{FoldsASCII: true}}
	shape := &table.Shape{Fields: []table.Field{field}, PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}}
	bound, err := table.Bind(table.Definition{}, shape, table.NoRules)
	require.NoError(t, err)

	var callSizes []int
	collate := func(_ context.Context, _ string, texts []string) (keys []string, _ error) {
		callSizes = append(callSizes, len(texts))
		for _, text := range texts {
			keys = append(keys, strings.ReplaceAll(strings.ToLower(text), "é", "e"))
		}
		return keys, nil
	}
	var others strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&others, `{"k": "é%d"}`, i)
	}
	rejects := []database.Reject{
		{ID: 1, Write: `{"k": "é"}`}, {ID: 2, Write: others.String()}, {ID: 3, Write: `{"k": "E"}`},
		{ID: 4, Write: `{"k": "f"}`}, {ID: 5, Write: `{"k": "éé"} {"k": "\u00c9", oops`},
	}

	stream := &catalog.Stream{Router: bound.Router()}
	matcher, err := stream.KeyMatcher(t.Context(), collate, []string{"É"})
	require.NoError(t, err)
	matches, err := matcher.Filter(t.Context(), rejects)
	require.NoError(t, err)
	assert.Equal(t, []database.Reject{rejects[0], rejects[2], rejects[4]}, matches)
	assert.Equal(t, []int{1, 1000, 203}, callSizes)
}
