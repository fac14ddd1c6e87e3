package redis

import (
	"errors"
	"strconv"
	"time"

	"mergeq/offsetstore"
)

// timeLayout is RFC 3339, to the microsecond.
const timeLayout = "2006-01-02T15:04:05.999999Z07:00"

// encodeProgress returns the names and values of a hash's fields, in turn, as HSET takes them.
func encodeProgress(progress offsetstore.Progress) []string {
	fields := []string{
		"log_id", progress.LogID,
		"partitions", strconv.Itoa(len(progress.Partitions)),
		"rejects", strconv.FormatInt(progress.Rejects, 10),
	}
	if !progress.LastSuccess.IsZero() {
		fields = append(fields, "last_success", progress.LastSuccess.UTC().Format(timeLayout))
	}
	for i, partition := range progress.Partitions {
		fields = append(fields, offsetField(i), strconv.FormatInt(partition.Offset, 10))
		if partition.Fill > 0 {
			fields = append(fields, fillField(i), strconv.FormatInt(partition.Fill, 10))
		}
		if partition.Paused {
			fields = append(fields, pausedField(i), "true")
		}
	}
	return fields
}

// decodeProgress returns nil for a damaged hash as for a missing one: both are cured
// by copying the checkpoint again.
func decodeProgress(fields map[string]string) *offsetstore.Progress {
	partitions, partitionsErr := strconv.Atoi(fields["partitions"])
	rejects, rejectsErr := strconv.ParseInt(fields["rejects"], 10, 64)
	lastSuccess, timeErr := decodeTime(fields["last_success"])
	if errors.Join(partitionsErr, rejectsErr, timeErr) != nil || partitions < 0 {
		return nil
	}
	progress := &offsetstore.Progress{LogID: fields["log_id"], Rejects: rejects, LastSuccess: lastSuccess}
	for i := range partitions {
		offset, err := strconv.ParseInt(fields[offsetField(i)], 10, 64)
		if err != nil {
			return nil
		}
		partition := offsetstore.Partition{Offset: offset, Paused: fields[pausedField(i)] == "true"}
		partition.Fill, _ = strconv.ParseInt(fields[fillField(i)], 10, 64) // The field is absent unless there is a fill.
		progress.Partitions = append(progress.Partitions, partition)
	}
	return progress
}

func decodeTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return time.Parse(timeLayout, text)
}

// encodeFailure returns no fields for the zero Failure, so that its hash is deleted.
func encodeFailure(failure offsetstore.Failure) []string {
	if failure == (offsetstore.Failure{}) {
		return nil
	}
	return []string{"message", failure.Message, "gap", strconv.FormatBool(failure.Gap)}
}

func decodeFailure(fields map[string]string) offsetstore.Failure {
	return offsetstore.Failure{Message: fields["message"], Gap: fields["gap"] == "true"}
}

func offsetField(partition int) string { return "offset:" + strconv.Itoa(partition) }
func fillField(partition int) string   { return "fill:" + strconv.Itoa(partition) }
func pausedField(partition int) string { return "paused:" + strconv.Itoa(partition) }
