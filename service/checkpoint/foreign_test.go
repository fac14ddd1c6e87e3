package checkpoint

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
)

// A compactedQueue has only some records left, and reads them whatever span is asked for.
type compactedQueue struct {
	queue.Queue
	records []queue.Record
}

func (q compactedQueue) Read(_ context.Context, _ string, _ []queue.Span, visit func(queue.Record) error) error {
	for _, record := range q.records {
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

func TestCompactionIsNoGapInAForeignLog(t *testing.T) {
	read := func(foreign bool, records ...queue.Record) (visited int, err error) {
		log := Log{Queue: compactedQueue{records: records}}
		log.Foreign = foreign
		log.Partitions = []queue.Watermarks{{Stable: 9, High: 9}}
		last := MarkOf(queue.Record{Offset: 4, Value: []byte("applied")})
		cp := database.Checkpoint{Partitions: []database.PartitionCheckpoint{{Offset: 5, Last: last}}}
		err = Backlog{Log: &log, Checkpoint: &cp, Ends: log.Ends()}.Read(t.Context(), func(queue.Record) error {
			visited++
			return nil
		})
		return visited, err
	}

	visited, err := read(true, queue.Record{Offset: 7})
	require.NoError(t, err)
	require.Equal(t, 1, visited)
	_, err = read(true)
	require.NoError(t, err)

	_, err = read(true, queue.Record{Offset: 4, Value: []byte("another")})
	require.ErrorContains(t, err, "is not the one that was applied")
	_, err = read(false, queue.Record{Offset: 7})
	require.ErrorContains(t, err, "is not the one that was applied")
}
