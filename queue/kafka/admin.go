package kafka

import (
	"context"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// requestTimeout ends each admin request inside librdkafka, which then still reports
// what the other brokers answered. A context alone would leave the request queued.
var requestTimeout = rdkafka.SetAdminRequestTimeout(patience - time.Second)

// An admin makes single admin requests, and flattens their nested errors.
type admin struct {
	client *rdkafka.AdminClient
	// handle never produces. An admin client on its own would pile up error events unread.
	handle   *rdkafka.Producer
	draining sync.WaitGroup
}

func newAdmin(clients *clients) (*admin, error) {
	handle, err := clients.newProducer(nil)
	if err != nil {
		return nil, err
	}
	client, err := rdkafka.NewAdminClientFromProducer(handle)
	if err != nil {
		handle.Close()
		return nil, err
	}
	a := &admin{client: client, handle: handle}
	a.draining.Go(func() {
		for range handle.Events() { //nolint:revive // The same errors come as log lines.
		}
	})
	return a, nil
}

func (a *admin) close() {
	a.handle.Close()
	a.draining.Wait()
}

func (a *admin) countBrokers(ctx context.Context) (int, error) {
	cluster, err := a.client.DescribeCluster(ctx, requestTimeout)
	return len(cluster.Nodes), err
}

func (a *admin) createTopic(ctx context.Context, topic rdkafka.TopicSpecification) error {
	results, err := a.client.CreateTopics(ctx, []rdkafka.TopicSpecification{topic}, requestTimeout)
	if err != nil || hasCode(results[0].Error, rdkafka.ErrTopicAlreadyExists) {
		return err
	}
	return translate(results[0].Error)
}

func (a *admin) growTopic(ctx context.Context, topic string, partitions int) error {
	request := []rdkafka.PartitionsSpecification{{Topic: topic, IncreaseTo: partitions}}
	results, err := a.client.CreatePartitions(ctx, request, requestTimeout)
	if err != nil || hasCode(results[0].Error, rdkafka.ErrInvalidPartitions) { // Another server came first.
		return err
	}
	return translate(results[0].Error)
}

func (a *admin) topicSettings(ctx context.Context, topic string) (map[string]rdkafka.ConfigEntryResult, error) {
	request := []rdkafka.ConfigResource{{Type: rdkafka.ResourceTopic, Name: topic}}
	results, err := a.client.DescribeConfigs(ctx, request, requestTimeout)
	if err != nil {
		return nil, err
	}
	return results[0].Config, translate(results[0].Error)
}

func (a *admin) alterTopic(ctx context.Context, topic string, values map[string]string) error {
	resource := rdkafka.ConfigResource{Type: rdkafka.ResourceTopic, Name: topic}
	for name, value := range values {
		entry := rdkafka.ConfigEntry{Name: name, Value: value, IncrementalOperation: rdkafka.AlterConfigOpTypeSet}
		resource.Config = append(resource.Config, entry)
	}
	results, err := a.client.IncrementalAlterConfigs(ctx, []rdkafka.ConfigResource{resource}, requestTimeout)
	if err != nil {
		return err
	}
	return translate(results[0].Error)
}

func (a *admin) deleteRecords(ctx context.Context, before rdkafka.TopicPartition) error {
	results, err := a.client.DeleteRecords(ctx, []rdkafka.TopicPartition{before}, requestTimeout)
	if err != nil {
		return err
	}
	return translate(results.DeleteRecordsResults[0].TopicPartition.Error)
}

// A partitionID names a partition. Unlike rdkafka.TopicPartition it works as a map key.
type partitionID struct {
	topic  string
	number int
}

func (p partitionID) at(offset int64) rdkafka.TopicPartition {
	return rdkafka.TopicPartition{Topic: &p.topic, Partition: int32(p.number), Offset: rdkafka.Offset(offset)} //nolint:gosec // Kafka counts partitions in 32 bits.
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
