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
var requestTimeout = rdkafka.SetAdminRequestTimeout(patience - time.Second)

// adminProperties are fixed. With sparse connections, a request that waits for a dead
// broker reconnects to it in a tight loop.
var adminProperties = rdkafka.ConfigMap{"enable.sparse.connections": false}

// An admin makes single admin requests, and flattens their nested errors.
type admin struct {
	client *rdkafka.AdminClient
	// handle never produces. An admin client on its own would pile up error events unread.
	handle *rdkafka.Producer
	// anyTopic is what a refresh asks about. Asked about none, librdkafka adds those that
	// it is looking up, and lets the broker create them.
	anyTopic atomic.Pointer[string]
	stop     chan struct{}
	running  sync.WaitGroup
}

func newAdmin(clients *clients) (*admin, error) {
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
	a.running.Go(a.run)
	return a, nil
}

// run keeps the list of brokers fresh. librdkafka sends most admin requests to the one
// that it last heard was the controller, and would wait minutes for it after its death.
func (a *admin) run() {
	refresh := time.NewTicker(time.Second)
	defer refresh.Stop()
	for {
		select {
		case <-a.stop:
			return
		case <-a.handle.Events(): // The same errors come as log lines.
		case <-refresh.C:
			_, _ = a.handle.GetMetadata(a.anyTopic.Load(), false, 500) // The next one may do better.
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

func (a *admin) deleteTopic(ctx context.Context, topic string) error {
	results, err := a.client.DeleteTopics(ctx, []string{topic}, requestTimeout)
	if err != nil {
		return err
	}
	return translate(results[0].Error)
}

func (a *admin) topicSettings(ctx context.Context, topic string) (configuration, error) {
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
