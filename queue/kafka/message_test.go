package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

func TestARecordWhoseValueWasChangedLosesItsRevision(t *testing.T) {
	message := toMessage("t", &queue.Record{Value: []byte(`{"n":1}`), Revision: 7, IdempotencyKey: "k"}, 1, 2)
	require.EqualValues(t, 7, toRecord(&message).Revision)

	message.Value = []byte(`{"n":1`)
	record := toRecord(&message)
	require.Zero(t, record.Revision)
	require.Equal(t, "k", record.IdempotencyKey)
}
