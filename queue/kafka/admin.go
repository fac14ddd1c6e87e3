package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// requestTimeout ends each admin request inside librdkafka, which then still reports
// what the other brokers answered. A context alone would leave the request queued.
var requestTimeout = rdkafka.SetAdminRequestTimeout(stallTimeout - time.Second)

// adminProperties are fixed: a properties file cannot change them. With sparse connections, a request
// that waits for a dead broker reconnects to it in a tight loop.
var adminProperties = rdkafka.ConfigMap{"enable.sparse.connections": false}

// An admin makes single admin requests, and flattens their nested errors.
type admin struct {
	client *rdkafka.AdminClient
	// handle is the producer that client is derived from, and never produces.
	// An admin client on its own would pile up error events unread.
	handle *rdkafka.Producer
	// anyTopic is the first topic that was described, and is what refreshBrokers asks about. If it asked
	// about none, librdkafka would add those that it is looking up, and let the broker create them.
	anyTopic atomic.Pointer[string]
	// stop ends refreshBrokers, which running waits for.
	stop    chan struct{}
	running sync.WaitGroup
}

func newAdmin(clients *clientFactory) (*admin, error) {
	handle, err := clients.newProducer(adminProperties)
	if err != nil {
		return nil, err
	}
	client, err := rdkafka.NewAdminClientFromProducer(handle)
	if err != nil {
		handle.Close()
		return nil, err
	}
	a := &admin{client: client, handle: handle, stop: make(chan struct{})}
	a.running.Go(a.refreshBrokers)
	return a, nil
}

// refreshBrokers keeps the list of brokers fresh. librdkafka sends most admin requests to the one
// that it last heard was the controller, and would wait minutes for it after its death.
func (a *admin) refreshBrokers() {
	const timeoutMs = 500
	refresh := time.NewTicker(time.Second)
	defer refresh.Stop()
	for {
		select {
		case <-a.stop:
			return
		case <-a.handle.Events(): // They are dropped, since the same errors come as log lines.
		case <-refresh.C:
			_, _ = a.handle.GetMetadata(a.anyTopic.Load(), false, timeoutMs) // The next one may do better.
		}
	}
}

func (a *admin) close() {
	close(a.stop)
	a.running.Wait()
	a.handle.Close()
}

func (a *admin) countBrokers(ctx context.Context) (int, error) {
	cluster, err := a.client.DescribeCluster(ctx, requestTimeout)
	return len(cluster.Nodes), err
}

func (a *admin) describeTopics(ctx context.Context, topics []string) ([]rdkafka.TopicDescription, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	a.anyTopic.CompareAndSwap(nil, new(topics[0]))
	result, err := a.client.DescribeTopics(ctx, rdkafka.NewTopicCollectionOfTopicNames(topics), requestTimeout)
	return result.TopicDescriptions, err
}

func (a *admin) createTopic(ctx context.Context, topic rdkafka.TopicSpecification) error {
	results, err := a.client.CreateTopics(ctx, []rdkafka.TopicSpecification{topic}, requestTimeout)
	if err != nil {
		return err
	}
	if hasCode(results[0].Error, rdkafka.ErrTopicAlreadyExists) {
		return nil // Another server came first.
	}
	return translate(results[0].Error)
}

func (a *admin) growTopic(ctx context.Context, topic string, partitions int) error {
	request := []rdkafka.PartitionsSpecification{{Topic: topic, IncreaseTo: partitions}}
	results, err := a.client.CreatePartitions(ctx, request, requestTimeout)
	if err != nil {
		return err
	}
	if hasCode(results[0].Error, rdkafka.ErrInvalidPartitions) {
		return nil // Another server came first.
	}
	return translate(results[0].Error)
}

func (a *admin) deleteTopic(ctx context.Context, topic string) error {
	results, err := a.client.DeleteTopics(ctx, []string{topic}, requestTimeout)
	if err != nil {
		return err
	}
	return translate(results[0].Error)
}

func (a *admin) topicSettings(ctx context.Context, topic string) (topicConfig, error) {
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

// listOffsets asks the leaders of some partitions one question, such as where each partition ends.
func (a *admin) listOffsets(
	ctx context.Context, partitions []partitionID, spec rdkafka.OffsetSpec, isolation rdkafka.IsolationLevel,
) offsetList {
	request := make(map[rdkafka.TopicPartition]rdkafka.OffsetSpec, len(partitions))
	for _, partition := range partitions {
		request[partition.at(0)] = spec
	}
	result, err := a.client.ListOffsets(ctx, request, rdkafka.SetAdminIsolationLevel(isolation), requestTimeout)
	answers := make(map[partitionID]rdkafka.ListOffsetsResultInfo, len(partitions))
	for partition, answer := range result.ResultInfos {
		answers[partitionID{*partition.Topic, int(partition.Partition)}] = answer
	}
	return offsetList{answers: answers, err: err}
}

// An offsetList is the result of listOffsets.
type offsetList struct {
	answers map[partitionID]rdkafka.ListOffsetsResultInfo
	// err is set if the request failed as a whole.
	err error
}

// of returns the answer for one partition, which the caller has just seen described.
func (l offsetList) of(partition partitionID) (int64, error) {
	if l.err != nil {
		return 0, l.err
	}
	answer, answered := l.answers[partition]
	code := answer.Error.Code()
	switch {
	case code == rdkafka.ErrUnknownTopicOrPart, code == rdkafka.ErrUnknownPartition:
		return 0, errNoLeader // The partition exists, so it is the leader that lags.
	case code != rdkafka.ErrNoError:
		return 0, answer.Error
	case !answered, answer.Offset == rdkafka.OffsetInvalid:
		return 0, errNoLeader // librdkafka sets no error for a leader that did not answer.
	}
	return int64(answer.Offset), nil
}
