package table

import "regexp"

// A StreamDefinition is a shared stream as users declare it.
type StreamDefinition struct {
	Name string `json:"name"`
	// StreamSettings keep a DedupWindow of zero if none was given, since its default depends on the tables. Router has the one in force.
	StreamSettings
	// PartitionBy is the path of the value that chooses a write's partition.
	PartitionBy string `json:"partition_by,omitzero"`
	// Topic names someone else's Kafka topic, which the stream only reads.
	Topic string `json:"topic,omitzero"`
	// Start is the position at which to begin reading Topic.
	Start Position `json:"start,omitzero"`
}

// topicPattern matches the names that Kafka allows.
var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Normalize fills in the defaults, and checks all that can be checked without the stream's tables.
// It returns a DefinitionError. NewRouter does the rest.
func (d *StreamDefinition) Normalize() error {
	if err := CheckName(d.Name); err != nil {
		return err
	}
	if err := d.normalizeSettings(); err != nil {
		return err
	}
	if d.Topic != "" {
		return d.normalizeForeign()
	}
	setDefault(&d.OnInvalid, Refuse)
	if d.PartitionBy != "" {
		if _, err := checkPath(`"partition_by"`, d.PartitionBy); err != nil {
			return err
		}
	}
	switch {
	case d.Start != "":
		return Unfit(`"start" says where to begin reading a "topic": leave it out, or set it on a table that joins the stream`)
	case d.Partitions > 1 && d.PartitionBy == "":
		return Unfit(`a stream with several partitions needs "partition_by": the path of a value that is in the key of each table`)
	}
	return nil
}

// normalizeForeign is the rest of Normalize for a stream that reads someone else's topic.
func (d *StreamDefinition) normalizeForeign() error {
	setDefault(&d.OnInvalid, Reject)
	setDefault(&d.Start, "earliest")
	switch {
	case !topicPattern.MatchString(d.Topic):
		return Unfit("the topic %.80q must be 1 to 249 letters, digits, dots, hyphens or underscores", d.Topic)
	case d.PartitionBy != "":
		return Unfit(`the producers of a "topic" choose its partitions: leave out "partition_by"`)
	case d.OnInvalid != Reject:
		return Unfit(`the invalid writes of a "topic" are queued already, so they become rejects: leave out "on_invalid"`)
	case d.Mode != Queued:
		return Unfit(`a stream that reads a "topic" takes no writes of its own: leave out "mode"`)
	}
	return nil
}
