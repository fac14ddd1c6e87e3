package schedule_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/servicetest"
)

// An untrimmableQueue fails to trim one topic, as if its broker were down.
type untrimmableQueue struct {
	queue.Queue
	topic string
}

func (q untrimmableQueue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	if topic == q.topic {
		return errors.New("the broker is down")
	}
	return q.Queue.Trim(ctx, topic, partition, before)
}

func TestAStreamThatKeepsFailingDoesNotStopTheMaintenanceOfOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start(func(config *service.Config) { config.Queue = untrimmableQueue{config.Queue, "test.a"} })
		for _, name := range []string{"a", "b"} {
			server.Declare(name, servicetest.Counter+`, "keep_applied": "5s"`)
			server.Write(name, addOne)
			server.Update(name)
		}

		advance(time.Minute)
		assert.Zero(t, server.Depth("a").Partitions[0].Low)
		assert.EqualValues(t, 1, server.Depth("b").Partitions[0].Low)
	})
}
