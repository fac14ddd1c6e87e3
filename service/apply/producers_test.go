package apply

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/database"
)

func TestOnlyANumberThatHasComeIsACopy(t *testing.T) {
	var sender database.Producer
	var admitted []uint64
	for _, sequence := range []uint64{1, 2, 2, 6, 1, 4, 4, 6, 3, 7, 5, 5, 3} {
		if admit(&sender, sequence) {
			admitted = append(admitted, sequence)
		}
	}
	assert.Equal(t, []uint64{1, 2, 6, 4, 3, 7, 5}, admitted)
	assert.Empty(t, sender.Holes)

	for sequence := uint64(10); sequence < 1000; sequence += 2 {
		admit(&sender, sequence)
	}
	assert.Len(t, sender.Holes, maxHoles)
	assert.True(t, admit(&sender, 997))
}
