package httpapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
)

func TestAReadPastTheLimitIsToldWhatIsBusy(t *testing.T) {
	slots := newReadSlots(2, "exports to Excel")
	require.NoError(t, slots.acquire())
	require.NoError(t, slots.acquire())

	err := slots.acquire()
	require.ErrorContains(t, err, "2 exports to Excel are running")
	assert.Equal(t, fault.Busy, fault.Of(err).Code)

	slots.release()
	assert.NoError(t, slots.acquire())
}
