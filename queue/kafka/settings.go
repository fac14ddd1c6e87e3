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
}

type settings []setting

// vitalSettings are those without which a topic could lose an acknowledged record.
func vitalSettings(replicas int) settings {
	durability := setting{name: "flush.messages", value: "1"}
	if replicas >= fullReplicas {
		durability = atLeast("min.insync.replicas", 2)
	}
	return settings{
		{name: "retention.ms", value: "-1"},
		{name: "retention.bytes", value: "-1"},
		{name: "cleanup.policy", value: "delete"},
		{name: "unclean.leader.election.enable", value: "false"},
		durability,
	}
}

// usefulSettings are worth a warning when they cannot be had.
var usefulSettings = settings{
	{name: "message.timestamp.type", value: "LogAppendTime"},
	atLeast("max.message.bytes", maxRecord),
	// Trimming frees only whole segments.
	{name: "segment.bytes", value: strconv.Itoa(128 << 20)},
	// librdkafka unpacks a whole fetch at once, so another producer's zstd could turn a
	// megabyte into gigabytes. Snappy cannot pack tighter than about 21 to 1.
	{name: "compression.type", value: "uncompressed", accepts: func(codec string) bool { return codec == "snappy" }},
}

func atLeast(name string, least int) setting {
	return setting{name, strconv.Itoa(least), func(value string) bool {
		number, err := strconv.Atoi(value)
		return err == nil && number >= least
	}}
}

// unmet returns the settings that a topic's configuration falls short of.
func (s settings) unmet(actual map[string]rdkafka.ConfigEntryResult) settings {
	return slices.DeleteFunc(slices.Clone(s), func(want setting) bool {
		value := actual[want.name].Value
		return value == want.value || (want.accepts != nil && want.accepts(value))
	})
}

func (s settings) values() map[string]string {
	values := make(map[string]string, len(s))
	for _, setting := range s {
		values[setting.name] = setting.value
	}
	return values
}

func (s setting) String() string { return s.name + "=" + s.value }
