package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"mergeq/queue"
)

// bootstrapBrokerID is what librdkafka calls a broker that it knows only by an address in Config.Brokers.
const bootstrapBrokerID = -1

// checkLeaders returns nil if the records' partitions are thought to have leaders.
//
// Once librdkafka has a record, no failure proves that it was not stored. So a topic that is new, or whose
// last delivery failed, is probed first. During an outage, all but the first appends then fail as certainly
// not queued, and hold no memory.
func (p *producer) checkLeaders(ctx context.Context, topic string, records []queue.Record) error {
	if p.isHealthy(topic, records) {
		return nil
	}
	hasLeader, err := p.probe(ctx, topic)
	if err != nil {
		return err
	}
	for _, record := range records {
		if record.Partition < 0 || record.Partition >= len(hasLeader) {
			return noPartition(record.Partition)
		}
		if !hasLeader[record.Partition] {
			return errNoLeader
		}
	}
	return nil
}

// isHealthy reports whether the last probe found leaders for all the records, and no delivery has failed since.
func (p *producer) isHealthy(topic string, records []queue.Record) bool {
	partitions := 0
	if known, ok := p.healthy.Load(topic); ok {
		partitions = known.(int)
	}
	for i := range records {
		if records[i].Partition < 0 || records[i].Partition >= partitions {
			return false
		}
	}
	return true
}

// markUnhealthy makes the next append to a topic probe it.
func (p *producer) markUnhealthy(topic string) { p.healthy.Delete(topic) }

// probe refreshes the producer's view of a topic, and reports for each partition whether it has a leader.
// Concurrent probes of a topic share one request.
func (p *producer) probe(ctx context.Context, topic string) ([]bool, error) {
	// The request cannot be cancelled and may outlive this call, so a goroutine holds the producer until it ends.
	p.retain()
	request := p.probes.DoChan(topic, func() (any, error) { return p.fetchLeaders(topic) })
	answer := make(chan singleflight.Result, 1)
	go func() {
		defer p.release()
		result := <-request
		answer <- result
	}()

	select {
	case result := <-answer:
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.([]bool), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// fetchLeaders makes a probe's requests, and leaves the topic healthy only if every partition has a leader.
// Each client keeps its own view of the cluster, so a leader counts only if they all know of it.
func (p *producer) fetchLeaders(topic string) ([]bool, error) {
	p.markUnhealthy(topic)
	views := make([][]bool, len(p.clients))
	var requests errgroup.Group
	for i, client := range p.clients {
		requests.Go(func() (err error) {
			views[i], err = leadersKnownTo(client, topic)
			return err
		})
	}
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	hasLeader := commonLeaders(views)
	if !slices.Contains(hasLeader, false) {
		p.healthy.Store(topic, len(hasLeader))
	}
	return hasLeader, nil
}

// leadersKnownTo refreshes a client's view of a topic, and reports for each partition whether it has a leader.
func leadersKnownTo(client *rdkafka.Producer, topic string) ([]bool, error) {
	metadata, err := fetchMetadata(client, topic)
	if err != nil {
		return nil, fmt.Errorf("no broker answers: %w", err)
	}
	found := metadata.Topics[topic]
	if err := translate(found.Error); err != nil {
		return nil, err
	}
	hasLeader := make([]bool, len(found.Partitions))
	for _, partition := range found.Partitions {
		if int(partition.ID) < len(hasLeader) {
			hasLeader[partition.ID] = partition.Leader >= 0
		}
	}
	return hasLeader, nil
}

// fetchMetadata asks the cluster about a topic, within probeTimeout, and leaves the client ready to produce.
//
// A new client needs a producer id before it can send a record. It asks for one after each answer with metadata, if it
// has a connection, and otherwise only every 500 ms. Its first answer comes on the bootstrap connection, which
// it then closes. Asking again opens a lasting one, and so spares the first records a wait of up to a second.
func fetchMetadata(client *rdkafka.Producer, topic string) (*rdkafka.Metadata, error) {
	deadline := time.Now().Add(probeTimeout)
	metadata, err := client.GetMetadata(&topic, false, int(probeTimeout.Milliseconds()))
	if err != nil || metadata.OriginatingBroker.ID != bootstrapBrokerID {
		return metadata, err
	}
	remaining := max(time.Until(deadline), time.Millisecond) // A negative timeout would mean none.
	return client.GetMetadata(&topic, false, int(remaining.Milliseconds()))
}

// commonLeaders reports, for each partition that all the views have, whether it has a leader in all of them.
func commonLeaders(views [][]bool) []bool {
	common := slices.Clone(views[0])
	for _, view := range views[1:] {
		common = common[:min(len(common), len(view))]
		for partition := range common {
			common[partition] = common[partition] && view[partition]
		}
	}
	return common
}
