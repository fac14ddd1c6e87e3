package kafka

import (
	"context"
	"errors"
	"time"
)

// spreadTime is how long an accepted setting may take to show, before it counts as ignored.
const spreadTime = 2 * time.Second

var errIgnored = errors.New("the cluster accepted the change, but does not show it")

// A topicSetting is one value that was asked for on one topic.
type topicSetting struct{ topic, name, value string }

// tryOptional asks for each optional setting that a topic lacks in a request of its own, so that
// a refusal takes no other with it. It returns the configuration that results.
func (q *Queue) tryOptional(ctx context.Context, topic string, actual configuration) (configuration, error) {
	var accepted settings
	for _, want := range optionalSettings {
		got, err := q.trySetting(ctx, topic, want, actual)
		if err != nil {
			return nil, err
		}
		if got != nil {
			accepted = append(accepted, *got)
		}
	}
	if len(accepted) == 0 {
		return actual, nil
	}
	return q.awaitSettings(ctx, topic, accepted)
}

// trySetting asks for a setting and then its fallbacks, while they would improve on the topic's
// value. It returns the one that the cluster accepted, or nil.
func (q *Queue) trySetting(ctx context.Context, topic string, want setting, actual configuration) (*setting, error) {
	for next := &want; next != nil && !next.metBy(actual); next = next.fallback {
		if _, refused := q.refused.Load(topicSetting{topic, next.name, next.value}); refused {
			continue
		}
		err := q.alter(ctx, topic, settings{*next})
		if err == nil {
			return next, nil
		}
		if !isRefusal(err) {
			return nil, err
		}
		q.noteRefusal(topic, *next, err)
	}
	return nil, nil
}

// awaitSettings returns a topic's configuration once it shows the accepted settings, or spreadTime has passed.
func (q *Queue) awaitSettings(ctx context.Context, topic string, accepted settings) (configuration, error) {
	var actual configuration
	isSpreading := func(err error) bool { return errors.Is(err, errSpreading) }
	err := retry(ctx, spreadTime, isSpreading, func() (err error) {
		actual, err = q.admin.topicSettings(ctx, topic)
		if err == nil && len(accepted.unmet(actual)) > 0 {
			return errSpreading
		}
		return err
	})
	if err != nil && !isSpreading(err) {
		return nil, err
	}
	for _, ignored := range accepted.unmet(actual) {
		q.noteRefusal(topic, ignored, errIgnored)
	}
	return actual, nil
}

// noteRefusal warns once, and keeps this process from asking again. Ensure runs periodically, and
// a cluster's rules seldom change.
func (q *Queue) noteRefusal(topic string, want setting, reason error) {
	if _, known := q.refused.Swap(topicSetting{topic, want.name, want.value}, true); !known {
		q.log.Warn("doing without an optional Kafka topic setting", "topic", topic, "setting", want.String(), "error", reason)
	}
}

func (q *Queue) forgetRefusals(topic string) {
	for key := range q.refused.Range {
		if key.(topicSetting).topic == topic {
			q.refused.Delete(key)
		}
	}
}
