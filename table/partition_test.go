package table_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPartitionByMustReachEveryKeyUnchanged(t *testing.T) {
	const stream = `{"partitions": 2, "partition_by": "/who"}`
	for other, want := range map[string]string{
		byMonth: "needs a key column",
		`{"key": ["w"], "columns": [{"name": "w", "type": "int", "from": "who", "default": 0}]}`: "needs a key column",
		`{"key": ["w"], "columns": [{"name": "w", "type": "text", "from": "who"}]}`:              "the same type",
	} {
		_, err := tryRoute(t, stream, byWho, other)
		require.ErrorContains(t, err, want)
	}
	require.False(t, route(t, stream).TakesWrites())
}
