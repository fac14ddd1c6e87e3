package httpapi

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/service/fault"
)

func TestAStrangerLearnsWhetherToRetryButNotWhatFailed(t *testing.T) {
	problem := problemOf(errorForStranger(withQueuedFact(errors.New("dial tcp kafka-1.internal:9092"))))
	assert.NotContains(t, problem.Detail, "kafka")
	assert.Equal(t, fault.Unavailable, problem.Code)
	assert.EqualValues(t, "no", problem.Queued)
}
