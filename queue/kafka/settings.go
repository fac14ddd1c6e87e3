package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// maxRecord is the record limit that the queue asks for: the largest value, and space for its key and framing.
	maxRecord = queue.MaxValue + 1<<20
	// fullReplicas is how many copies make it safe to acknowledge before an fsync.
	fullReplicas = 3
	// propagationTime is how long an accepted setting may take to show, before it counts as ignored.
	propagationTime = 2 * time.Second
)

var errIgnored = errors.New("the cluster accepted the change, but does not show it")

// A setting is one value that the queue wants in a topic's configuration.
//
// Hosted clusters forbid some settings and do not report others. So Ensure insists
// only on the required ones, and takes what it can get of the optional ones.
type setting struct {
	name, value string
	// accepts reports whether a different value will do as well. It may be nil.
	accepts func(value string) bool
	// fallback is what to ask for if this value is refused. It may be nil.
	fallback *setting
}

// A topicConfig is the settings that a broker reports for a topic.
type topicConfig = map[string]rdkafka.ConfigEntryResult

type settings []setting

// retentionSettings keep a topic from expiring or compacting its records.
var retentionSettings = settings{
	{name: "retention.ms", value: "-1"},
	{name: "retention.bytes", value: "-1"},
	{name: "cleanup.policy", value: "delete"},
}

// requiredSettings are those without which a topic could lose an acknowledged record.
func requiredSettings(replicas int) settings {
	durability := setting{name: "flush.messages", value: "1"}
	if replicas >= fullReplicas {
		durability = atLeast("min.insync.replicas", 2)
	}
	cleanElections := setting{name: "unclean.leader.election.enable", value: "false"}
	return slices.Concat(retentionSettings, settings{cleanElections, durability})
}

// brokerTimes gives each record the time of its append, whatever its producer says.
var brokerTimes = setting{name: "message.timestamp.type", value: "LogAppendTime"}

// optionalSettings are worth a warning when they cannot be had.
var optionalSettings = settings{
	brokerTimes,
	// Hosted clusters cap this at 20 MiB or 8 MiB, and start a topic far below their cap.
	atLeast(limitSetting, maxRecord, 20<<20, 8<<20),
	// Trimming frees only whole segments.
	{name: "segment.bytes", value: strconv.Itoa(128 << 20)},
	// librdkafka unpacks a whole fetch at once, so another producer's zstd could turn a
	// megabyte into gigabytes. Snappy cannot pack tighter than about 21 to 1.
	{name: "compression.type", value: "uncompressed", accepts: func(codec string) bool { return codec == "snappy" }},
}

// atLeast returns a setting that any larger number meets too. The fallbacks are in falling order.
func atLeast(name string, least int, fallbacks ...int) setting {
	s := setting{name: name, value: strconv.Itoa(least)}
	s.accepts = func(value string) bool {
		number, err := strconv.Atoi(value)
		return err == nil && number >= least
	}
	if len(fallbacks) > 0 {
		s.fallback = new(atLeast(name, fallbacks[0], fallbacks[1:]...))
	}
	return s
}

// metBy reports whether a topic has the setting. One that the broker does not report is taken not to apply.
func (s setting) metBy(actual topicConfig) bool {
	entry, reported := actual[s.name]
	if !reported || entry.Value == s.value {
		return true
	}
	return s.accepts != nil && s.accepts(entry.Value)
}

// unmet returns the settings that a topic's configuration falls short of.
func (s settings) unmet(actual topicConfig) settings {
	return slices.DeleteFunc(slices.Clone(s), func(want setting) bool { return want.metBy(actual) })
}

func (s settings) values() map[string]string {
	values := make(map[string]string, len(s))
	for _, setting := range s {
		values[setting.name] = setting.value
	}
	return values
}

func (s setting) String() string { return s.name + "=" + s.value }

// correctSettings gives a topic the required settings, and then what optional ones the cluster allows. The two
// are altered apart, so that a policy against an optional one does not leave the topic unsafe. It caches the
// record limit that results.
func (q *Queue) correctSettings(ctx context.Context, topic *topicState, replicas int) error {
	actual, err := q.admin.topicSettings(ctx, topic.name)
	if err != nil {
		return err
	}
	if unmet := requiredSettings(replicas).unmet(actual); len(unmet) > 0 {
		err := q.alterSettings(ctx, topic.name, unmet)
		if isRefusal(err) {
			return fmt.Errorf("%w: set %v on it, or allow mergeq to: %w", queue.ErrUnsafe, unmet, err)
		}
		return checkAgain(err)
	}
	actual, err = q.tryOptionalSettings(ctx, topic, actual)
	if err != nil {
		return err
	}
	topic.cacheLimit(limitOf(actual))
	return nil
}

func (q *Queue) alterSettings(ctx context.Context, topic string, wanted settings) error {
	if err := q.admin.alterTopic(ctx, topic, wanted.values()); err != nil {
		return err
	}
	q.log.Info("corrected a Kafka topic's settings", "topic", topic, "settings", wanted.values())
	return nil
}

// tryOptionalSettings asks for each optional setting that a topic lacks in a request of its own, so that
// a refusal takes no other with it. It returns the configuration that results.
func (q *Queue) tryOptionalSettings(ctx context.Context, topic *topicState, actual topicConfig) (topicConfig, error) {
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
func (q *Queue) trySetting(ctx context.Context, topic *topicState, want setting, actual topicConfig) (*setting, error) {
	for candidate := &want; candidate != nil; candidate = candidate.fallback {
		if candidate.metBy(actual) {
			break
		}
		if _, refused := topic.refused.Load(candidate.String()); refused {
			continue
		}
		err := q.alterSettings(ctx, topic.name, settings{*candidate})
		if err == nil {
			return candidate, nil
		}
		if !isRefusal(err) {
			return nil, err
		}
		q.noteRefusal(topic, *candidate, err)
	}
	return nil, nil
}

// awaitSettings returns a topic's configuration once it shows the accepted settings, or propagationTime has passed.
func (q *Queue) awaitSettings(ctx context.Context, topic *topicState, accepted settings) (topicConfig, error) {
	var actual topicConfig
	err := retry(ctx, propagationTime, isPropagating, func() (err error) {
		actual, err = q.admin.topicSettings(ctx, topic.name)
		if err != nil {
			return err
		}
		if len(accepted.unmet(actual)) > 0 {
			return errPropagating
		}
		return nil
	})
	if err != nil && !isPropagating(err) {
		return nil, err
	}
	for _, ignored := range accepted.unmet(actual) {
		q.noteRefusal(topic, ignored, errIgnored)
	}
	return actual, nil
}

// noteRefusal warns once, and keeps this process from asking again. Ensure runs periodically, and
// a cluster's rules seldom change.
func (q *Queue) noteRefusal(topic *topicState, want setting, reason error) {
	_, alreadyNoted := topic.refused.Swap(want.String(), true)
	if !alreadyNoted {
		q.log.Warn("doing without an optional Kafka topic setting", "topic", topic.name, "setting", want.String(), "error", reason)
	}
}

// Compacts implements queue.Queue.
func (q *Queue) Compacts(ctx context.Context, topic string) (bool, error) {
	actual, err := q.visibleSettings(ctx, topic)
	if err != nil {
		return false, err
	}
	return strings.Contains(actual["cleanup.policy"].Value, "compact"), nil
}

// KeepsProducerTimes implements queue.Queue.
func (q *Queue) KeepsProducerTimes(ctx context.Context, topic string) (bool, error) {
	actual, err := q.visibleSettings(ctx, topic)
	if err != nil {
		return false, err
	}
	return !brokerTimes.metBy(actual), nil
}

// visibleSettings returns a topic's configuration, which is empty if the cluster does not let mergeq read it.
func (q *Queue) visibleSettings(ctx context.Context, topic string) (topicConfig, error) {
	actual, err := q.admin.topicSettings(ctx, topic)
	if isRefusal(err) {
		return topicConfig{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings of Kafka topic %s: %w", topic, err)
	}
	return actual, nil
}
