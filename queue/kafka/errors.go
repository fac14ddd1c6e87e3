package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

var errNoLeader = rdkafka.NewError(rdkafka.ErrLeaderNotAvailable, "a partition has no leader that answers", false)

func noPartition(number int) error {
	return fmt.Errorf("%w: it has no partition %d", queue.ErrNoTopic, number)
}

// translate turns librdkafka's "no error" into nil, and adds the contract's errors where they apply.
func translate(err error) error {
	switch {
	case hasCode(err, rdkafka.ErrNoError):
		return nil
	case hasCode(err, rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrUnknownTopic):
		return fmt.Errorf("%w: %w", queue.ErrNoTopic, err)
	case hasCode(err, rdkafka.ErrOffsetOutOfRange, rdkafka.ErrAutoOffsetReset):
		return fmt.Errorf("%w: %w", queue.ErrOutOfRange, err)
	case hasCode(err, rdkafka.ErrQueueFull):
		return queue.ErrBusy
	}
	return err
}

func hasCode(err error, codes ...rdkafka.ErrorCode) bool {
	kafkaErr, ok := errors.AsType[rdkafka.Error](err)
	return ok && slices.Contains(codes, kafkaErr.Code())
}

// isFailover reports whether an error comes from a leader being elected or a connection
// being replaced. librdkafka does not retry these for admin requests.
func isFailover(err error) bool {
	return hasCode(err,
		rdkafka.ErrLeaderNotAvailable, rdkafka.ErrNotLeaderForPartition, rdkafka.ErrOffsetNotAvailable,
		rdkafka.ErrReplicaNotAvailable, rdkafka.ErrFencedLeaderEpoch, rdkafka.ErrUnknownLeaderEpoch,
		rdkafka.ErrNotController, rdkafka.ErrNotCoordinator, rdkafka.ErrCoordinatorLoadInProgress,
		rdkafka.ErrCoordinatorNotAvailable, rdkafka.ErrNoent, rdkafka.ErrTransport, rdkafka.ErrDestroyBroker)
}

// isRefusal reports whether the cluster's rights or rules forbid a request.
func isRefusal(err error) bool {
	return hasCode(err,
		rdkafka.ErrTopicAuthorizationFailed, rdkafka.ErrGroupAuthorizationFailed, rdkafka.ErrClusterAuthorizationFailed,
		rdkafka.ErrPolicyViolation, rdkafka.ErrInvalidConfig, rdkafka.ErrInvalidRequest, rdkafka.ErrUnsupportedFeature)
}

// retry repeats an attempt while its error is transient, and starts none after the time limit.
func retry(ctx context.Context, limit time.Duration, transient func(error) bool, attempt func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 5 * time.Millisecond
	pauses.MaxInterval = 250 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if err != nil && !transient(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(limit))
	return err
}
