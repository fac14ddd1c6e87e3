package kafka

import (
	"slices"
	"strconv"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue"
)

const (
	// maxRecord leaves room beside the largest value for headers and framing.
	maxRecord = queue.MaxValue + 1<<20
	// fullReplicas is how many copies make it safe to acknowledge before an fsync.
	fullReplicas = 3
)

// A setting is one value of a topic's configuration.
type setting struct {
	name, value string
	// accepts reports whether a different value will do as well. It may be nil.
	accepts func(value string) bool
	// fallback is what to ask for if this value is refused. It may be nil.
	fallback *setting
}

// A configuration is the settings that a broker reports for a topic.
type configuration = map[string]rdkafka.ConfigEntryResult

type settings []setting

// retentionSettings keep a topic from expiring or compacting its records.
var retentionSettings = settings{
	{name: "retention.ms", value: "-1"},
	{name: "retention.bytes", value: "-1"},
	{name: "cleanup.policy", value: "delete"},
}

// vitalSettings are those without which a topic could lose an acknowledged record.
func vitalSettings(replicas int) settings {
	durability := setting{name: "flush.messages", value: "1"}
	if replicas >= fullReplicas {
		durability = atLeast("min.insync.replicas", 2)
	}
	cleanElections := setting{name: "unclean.leader.election.enable", value: "false"}
	return slices.Concat(retentionSettings, settings{cleanElections, durability})
}

// optionalSettings are worth a warning when they cannot be had.
var optionalSettings = settings{
	{name: "message.timestamp.type", value: "LogAppendTime"},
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
func (s setting) metBy(actual configuration) bool {
	entry, reported := actual[s.name]
	if !reported || entry.Value == s.value {
		return true
	}
	return s.accepts != nil && s.accepts(entry.Value)
}

// unmet returns the settings that a topic's configuration falls short of.
func (s settings) unmet(actual configuration) settings {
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
