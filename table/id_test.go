package table_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestIDs(t *testing.T) {
	r := route(t, `{"id": ["a", "b"], "partitions": 4, "partition_by": "who"}`, byWho)
	id := func(text string) string {
		w, err := decodeRouted(t, r, text)
		require.NoError(t, err)
		return w.ID
	}
	first := id(`{"who": 1, "a": "xy", "b": 1}`)
	// Ledgers hold hashes of these bytes, so no release may change them.
	require.Equal(t, "\x80\x00\x00\x00\x00\x00\x00\x01\"xy\x00\x031e0\x00\x03", first)
	require.Equal(t, first, id(`{"b": 1.0, "a": "x\u0079", "who": "1", "n": "invalid"}`))
	require.NotEqual(t, first, id(`{"who": 2, "a": "xy", "b": 1}`))
	require.NotEqual(t, id(`{"who": 1, "a": "x\"", "b": "y"}`), id(`{"who": 1, "a": "x", "b": "\"y"}`))

	for _, bad := range []string{`null`, `""`, `{}`, `true`, `1, "b": 1`, `"` + strings.Repeat("x", table.MaxIDBytes+1) + `"`} {
		w, err := decodeRouted(t, r, `{"who": 1, "a": "x", "b": `+bad+`}`)
		require.ErrorContains(t, err, `the id at "b"`, bad)
		require.Empty(t, w.ID)
		require.NotEmpty(t, w.PartitionKey)
	}
}
