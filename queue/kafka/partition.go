package kafka

import (
	"context"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A partitionID names a partition. Unlike rdkafka.TopicPartition it works as a map key.
type partitionID struct {
	topic  string
	number int
}

func (p partitionID) at(offset int64) rdkafka.TopicPartition {
	return rdkafka.TopicPartition{Topic: &p.topic, Partition: int32(p.number), Offset: rdkafka.Offset(offset)}
}

// An offsetList holds the leaders' answers to one question about many partitions.
type offsetList struct {
	answers map[partitionID]rdkafka.ListOffsetsResultInfo
	err     error
}

func (a *admin) listOffsets(ctx context.Context, partitions []partitionID, spec rdkafka.OffsetSpec, isolation rdkafka.IsolationLevel) offsetList {
	request := make(map[rdkafka.TopicPartition]rdkafka.OffsetSpec, len(partitions))
	for _, partition := range partitions {
		request[partition.at(0)] = spec
	}
	result, err := a.client.ListOffsets(ctx, request, rdkafka.SetAdminIsolationLevel(isolation), requestTimeout)
	answers := make(map[partitionID]rdkafka.ListOffsetsResultInfo, len(partitions))
	for partition, answer := range result.ResultInfos {
		answers[partitionID{*partition.Topic, int(partition.Partition)}] = answer
	}
	return offsetList{answers, err}
}

func (l offsetList) of(partition partitionID) (int64, error) {
	answer, ok := l.answers[partition]
	switch code := answer.Error.Code(); {
	case l.err != nil:
		return 0, l.err
	case code == rdkafka.ErrUnknownTopicOrPart, code == rdkafka.ErrUnknownPartition:
		return 0, errNoLeader // The topic was just described, so it is the leader that lags.
	case code != rdkafka.ErrNoError:
		return 0, answer.Error
	case !ok, answer.Offset == rdkafka.OffsetInvalid:
		return 0, errNoLeader // librdkafka sets no error for a leader that did not answer.
	}
	return int64(answer.Offset), nil
}
