package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/singleflight"

	"mergeq/queue"
)

// probeTimeout bounds a request that only finds out whether the brokers are there.
const probeTimeout = 3 * time.Second

// producerProperties are fixed.
var producerProperties = rdkafka.ConfigMap{
	"enable.idempotence": true,
	"acks":               "all",
	"message.max.bytes":  maxRecord,
	// librdkafka looks for expired records once a second.
	"message.timeout.ms": int((patience - time.Second).Milliseconds()),
	"request.timeout.ms": int((patience - time.Second).Milliseconds()),
	// The queue's own bound comes first: librdkafka's would refuse part of a request. See room.go.
	"queue.buffering.max.messages": 2 * sharedRoom / recordCost,
	"queue.buffering.max.kbytes":   2 * sharedRoom >> 10,
	"go.delivery.report.fields":    "none",
}

// A producer is one idempotent librdkafka producer, and what it knows of its topics.
//
// Once librdkafka has a record, no failure proves that it was not stored. So a topic
// that is new, or whose last delivery failed, is probed first: during an outage all but
// the first appends then fail as certainly not queued, and hold no memory.
type producer struct {
	client  *rdkafka.Producer
	users   sync.WaitGroup
	healthy sync.Map // topic → its number of partitions
	probes  singleflight.Group

	// Idempotence does not last: when any record times out or is out of sequence, librdkafka takes a new
	// epoch, and sends again others that may be stored already. So records carry our own numbers too.
	id        uint64
	sending   sync.Mutex
	sequences map[partitionID]uint64
}

// produce numbers a record and hands it to librdkafka, which keeps that order in each partition.
func (p *producer) produce(topic string, record *queue.Record, opaque any, reports chan rdkafka.Event) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	partition := partitionID{topic, record.Partition}
	p.sequences[partition]++
	message := toMessage(topic, record, p.id, p.sequences[partition])
	message.Opaque = opaque
	return translate(p.client.Produce(&message, reports))
}

func (p *producer) release() { p.users.Done() }

// check returns nil if the records' partitions are thought to have leaders.
func (p *producer) check(ctx context.Context, topic string, records []queue.Record) error {
	known, _ := p.healthy.Load(topic)
	partitions, _ := known.(int)
	if !slices.ContainsFunc(records, func(r queue.Record) bool { return r.Partition < 0 || r.Partition >= partitions }) {
		return nil
	}
	leaders, err := p.probe(ctx, topic)
	if err != nil {
		return err
	}
	for _, record := range records {
		if record.Partition < 0 || record.Partition >= len(leaders) {
			return noPartition(record.Partition)
		}
		if !leaders[record.Partition] {
			return errNoLeader
		}
	}
	return nil
}

// probe refreshes the producer's view of a topic, and reports which partitions have a leader.
func (p *producer) probe(ctx context.Context, topic string) ([]bool, error) {
	p.users.Add(1) // The request cannot be cancelled, so it may outlive its caller.
	shared, own := p.probes.DoChan(topic, func() (any, error) { return p.leaders(topic) }), make(chan singleflight.Result, 1)
	go func() {
		own <- <-shared
		p.release()
	}()
	select {
	case result := <-own:
		leaders, _ := result.Val.([]bool)
		return leaders, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *producer) leaders(topic string) ([]bool, error) {
	p.healthy.Delete(topic)
	metadata, err := p.client.GetMetadata(&topic, false, int(probeTimeout.Milliseconds()))
	if err != nil {
		return nil, fmt.Errorf("no broker answers: %w", err)
	}
	found := metadata.Topics[topic]
	if err := translate(found.Error); err != nil {
		return nil, err
	}
	leaders := make([]bool, len(found.Partitions))
	for _, partition := range found.Partitions {
		if int(partition.ID) < len(leaders) {
			leaders[partition.ID] = partition.Leader >= 0
		}
	}
	if !slices.Contains(leaders, false) {
		p.healthy.Store(topic, len(leaders))
	}
	return leaders, nil
}
