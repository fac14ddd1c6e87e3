package admin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
)

func TestHasApplied(t *testing.T) {
	require.False(t, hasApplied(&database.Checkpoint{Partitions: []database.PartitionCheckpoint{{Offset: 7}}}), "a foreign topic's start")
	require.True(t, hasApplied(&database.Checkpoint{Newest: time.Unix(1, 0)}), "direct writes")
	untimed := []database.PartitionCheckpoint{{}, {Offset: 1, Last: &database.Mark{}}}
	require.True(t, hasApplied(&database.Checkpoint{Partitions: untimed}), "records with their producers' times")
}
