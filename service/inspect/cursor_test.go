package inspect

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

func TestACursorKeepsTheKeyAsItIsStored(t *testing.T) {
	key := []any{int64(1710057600000), 2460379.5, "A0EE\xff", "", []byte{0, 255}, []byte{}}
	bound := &table.Table{Definition: table.Definition{Key: make([]string, len(key))}, KeyColumns: []int{0, 1, 2, 3, 4, 5}}
	bookmark, ok := decodeCursor(bound, encodeCursor(bound, database.Bookmark{StoredKey: key}))
	require.True(t, ok)
	require.Equal(t, key, bookmark.StoredKey)
}

func TestACursorMustHaveAWholeKey(t *testing.T) {
	bound := &table.Table{Definition: table.Definition{Key: []string{"a", "b"}}, KeyColumns: []int{0, 1}, Open: make([]table.Column, 2)}
	decodes := func(key ...table.Value) bool {
		_, ok := decodeCursor(bound, encodeCursor(bound, database.Bookmark{Row: key}))
		return ok
	}
	require.True(t, decodes(table.N(1), table.N(2)))
	require.False(t, decodes(table.N(1), table.Value{}))
	require.False(t, decodes(table.Value{}, table.N(2)))
}
