package httpapi

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
	"mergeq/service/fault"
)

func TestAStrangerLearnsWhetherToRetryButNotWhatFailed(t *testing.T) {
	for code, cause := range map[fault.Code]error{
		fault.Unavailable: errors.New("dial tcp"),
		fault.Busy:        queue.ErrBusy,
		fault.TooLarge:    queue.ErrTooLarge,
		fault.UnsafeTopic: queue.ErrUnsafe,
	} {
		err := withQueuedFact(fmt.Errorf("%w: kafka-1.internal:9092", cause))
		problem := problemOf(errorForStranger(err))
		assert.NotContains(t, problem.Detail, "kafka")
		assert.Equal(t, code, problem.Code)
		assert.Equal(t, problemOf(err).Queued, problem.Queued)
	}
}

func TestAStrangerLearnsWhatIsWrongWithItsRequest(t *testing.T) {
	for _, err := range []error{errTooLarge, errNotSegment, errStrangerWaits} {
		assert.Equal(t, problemOf(err), problemOf(errorForStranger(err)))
	}
}
