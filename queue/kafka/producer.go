package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"mergeq/queue"
)

// maxInFlight is how many records of one partition the idempotent producer lets be in flight. Beyond that it
// sends no more, and its thread spins for as long as it holds any. Lingering, and the wait in topicWriter.flush,
// both keep it from holding records that it cannot send.
const maxInFlight = 5

// producerProperties are fixed: a properties file cannot change them.
var producerProperties = rdkafka.ConfigMap{
	"enable.idempotence": true,
	"acks":               "all",
	"message.max.bytes":  maxRecord,
	// These are a second short, because librdkafka looks for expired records only once a second.
	"message.timeout.ms": int((stallTimeout - time.Second).Milliseconds()),
	"request.timeout.ms": int((stallTimeout - time.Second).Milliseconds()),
	// The limits of buffer.go must be reached first, because librdkafka's would refuse part of a request.
	"queue.buffering.max.messages": 2 * mainBufferBytes / recordOverhead,
	"queue.buffering.max.kbytes":   2 * mainBufferBytes >> 10,
	"go.delivery.report.fields":    "none",
}

// spreadClients is how many clients share the partitions of a request that has several. A client has one
// connection to a broker, whose requests the broker serves one by one, and each partition is a request of its own.
// On 8 partitions, with a broker that syncs each record, four clients give 1.3 times the throughput of one.
const spreadClients = 4

// bootstrapBrokerID is what librdkafka calls a broker that it knows only by an address in Config.Brokers.
const bootstrapBrokerID = -1

// smallBatchSizes are the sizes of record batch for topics with a low record limit. At 1, each record travels alone.
var smallBatchSizes = [...]int{512 << 10, 32 << 10, 1}

// A producerSet has a source for each configuration of producer, since librdkafka cannot vary that by request.
type producerSet struct {
	// immediate sends a record as soon as it has it. It is the usual one.
	immediate *producerSource
	// lingering waits a millisecond for more records. See shouldLinger.
	lingering *producerSource
	// spread lingers too, and sends a request's partitions over several connections. See spreadClients.
	spread *producerSource
	// batchSize is the most bytes that those three put in one record batch.
	batchSize int
	// smallBatch has a source for each of smallBatchSizes. A broker holds a whole record batch to the topic's
	// limit, so with a limit below batchSize it could refuse records together that would each fit.
	smallBatch [len(smallBatchSizes)]*producerSource
}

// newProducerSet starts the two usual producers at once, which checks the properties and connects
// early. The others start when they are first needed.
func newProducerSet(clients *clientFactory, log *slog.Logger) (*producerSet, error) {
	newSource := func(width int, extra rdkafka.ConfigMap) *producerSource {
		return &producerSource{clients: clients, width: width, properties: mergeProperties(producerProperties, extra), log: log}
	}
	set := &producerSet{
		immediate: newSource(1, nil),
		lingering: newSource(1, rdkafka.ConfigMap{"linger.ms": 1}),
		spread:    newSource(spreadClients, rdkafka.ConfigMap{"linger.ms": 1}),
		batchSize: clients.batchSize(),
	}
	for i, size := range smallBatchSizes {
		set.smallBatch[i] = newSource(1, rdkafka.ConfigMap{"batch.size": size})
	}

	for _, source := range []*producerSource{set.immediate, set.lingering} {
		first, err := source.acquire()
		if err != nil {
			set.close()
			return nil, err
		}
		first.release()
	}
	return set, nil
}

// A demand is what decides the producer of a request.
type demand struct {
	// limit is the topic's record limit, and callers its number of concurrent callers.
	limit, callers int
	// size is the request's, in bytes.
	size int
	// spread is set if the topic is taking requests of several partitions. See topicWriter.shouldSpread.
	spread bool
}

// choose returns the source that suits a demand.
func (s *producerSet) choose(d demand) *producerSource {
	switch {
	case d.limit != unknownLimit && d.limit < s.batchSize:
		return s.smallBatchWithin(d.limit)
	case d.spread:
		return s.spread
	case shouldLinger(d.callers, d.size):
		return s.lingering
	default:
		return s.immediate
	}
}

// shouldLinger reports whether it pays to wait a millisecond for the rest of a produce batch. The immediate
// producer sends the batch's first records at once, and then spins on the rest. See maxInFlight.
//
// Measured side by side, the lingering producer gives 1.24 times the throughput on single
// writes from 256 connections, and 1.08 times on requests of 1,000 writes.
func shouldLinger(callers, size int) bool {
	const (
		manyCallers  = 32
		largeRequest = 32 << 10
	)
	return callers >= manyCallers || (callers > maxInFlight && size >= largeRequest)
}

// smallBatchWithin returns the source with the largest record batches that a limit allows.
func (s *producerSet) smallBatchWithin(limit int) *producerSource {
	for i, size := range smallBatchSizes {
		if size <= limit {
			return s.smallBatch[i]
		}
	}
	return s.smallBatch[len(s.smallBatch)-1]
}

func (s *producerSet) all() []*producerSource {
	return append([]*producerSource{s.immediate, s.lingering, s.spread}, s.smallBatch[:]...)
}

// reset makes later appends use new producers.
func (s *producerSet) reset() {
	for _, source := range s.all() {
		source.reset()
	}
}

func (s *producerSet) close() {
	var closing sync.WaitGroup
	for _, source := range s.all() {
		closing.Go(source.close)
	}
	closing.Wait()
}

// A producerSource hands out the current producer of one configuration, and replaces it when it can no longer be used.
type producerSource struct {
	clients *clientFactory
	// width is the number of clients in each producer.
	width      int
	properties rdkafka.ConfigMap
	log        *slog.Logger
	// running counts the goroutines that watch a producer or are closing one.
	running sync.WaitGroup

	// mu guards current, which is nil when the next acquire must start a producer.
	mu      sync.Mutex
	current *producer
}

// acquire returns a producer, which stays open until the caller releases it.
func (s *producerSource) acquire() (*producer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil {
		started, err := s.start()
		if err != nil {
			return nil, err
		}
		s.current = started
	}
	s.current.retain()
	return s.current, nil
}

// start makes a producer, and watches each of its clients.
func (s *producerSource) start() (*producer, error) {
	p := &producer{id: rand.Uint64(), sequences: map[partitionID]uint64{}}
	for range s.width {
		client, err := s.clients.newProducer(s.properties)
		if err != nil {
			p.close()
			return nil, err
		}
		p.clients = append(p.clients, client)
		s.running.Go(func() { s.watch(p, client) })
	}
	return p, nil
}

// watch drains the events of one of a producer's clients until it is closed. After a fatal error, upon which
// the client fails all the records that it holds, it retires the whole producer. The other clients still deliver theirs.
func (s *producerSource) watch(p *producer, client *rdkafka.Producer) {
	for event := range client.Events() {
		err, isError := event.(rdkafka.Error)
		if !isError || !err.IsFatal() {
			continue
		}
		s.log.Warn("replacing the Kafka producer after a fatal error", "error", s.clients.redact(err))
		s.mu.Lock()
		if s.current == p {
			s.retireCurrent()
		}
		s.mu.Unlock()
	}
}

func (s *producerSource) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retireCurrent()
}

// retireCurrent stops handing out the current producer, and closes it once its users are done. The caller holds mu.
func (s *producerSource) retireCurrent() {
	old := s.current
	if old == nil {
		return
	}
	s.current = nil
	s.running.Go(func() {
		old.users.Wait()
		old.close()
	})
}

func (s *producerSource) close() {
	s.mu.Lock()
	if s.current != nil {
		// Only records whose callers have left can remain, and those were promised nothing.
		for _, client := range s.current.clients {
			_ = client.Purge(rdkafka.PurgeQueue | rdkafka.PurgeInFlight | rdkafka.PurgeNonBlocking)
		}
	}
	s.retireCurrent()
	s.mu.Unlock()
	s.running.Wait()
}

// A producer is one or more idempotent librdkafka clients, and what they know of their topics.
type producer struct {
	// clients share out the partitions. See clientOf.
	clients []*rdkafka.Producer
	// users counts the appends, produce batches and probes that need the clients to stay open.
	users sync.WaitGroup

	// healthy maps a topic to its number of partitions, while all of them are thought to have leaders.
	healthy sync.Map
	probes  singleflight.Group

	// Kafka's idempotence does not last: when any record times out or is out of sequence, librdkafka takes a
	// new epoch, and sends again others that may be stored already. So each record also carries id, and a
	// sequence number of our own, by which an update can tell a copy.
	id uint64
	// sequenceMu guards sequences. It is held until librdkafka has the record, so that records go in the order of their numbers.
	sequenceMu sync.Mutex
	sequences  map[partitionID]uint64
}

// retain keeps the producer open until a matching release. The producer must be held already, or be current.
func (p *producer) retain() { p.users.Add(1) }

func (p *producer) release() { p.users.Done() }

// close closes the clients side by side, since each may wait for a broker that is down.
func (p *producer) close() {
	var closing sync.WaitGroup
	for _, client := range p.clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

// produce numbers a record and hands it to librdkafka, which copies it and keeps the order within each partition.
// Unless it fails, a delivery report with opaque will be sent to reports.
func (p *producer) produce(topic string, record *queue.Record, opaque any, reports chan rdkafka.Event) error {
	p.sequenceMu.Lock()
	defer p.sequenceMu.Unlock()
	partition := partitionID{topic, record.Partition}
	p.sequences[partition]++
	message := toMessage(topic, record, p.id, p.sequences[partition])
	message.Opaque = opaque
	return translate(p.clientOf(record.Partition).Produce(&message, reports))
}

// clientOf returns the client that sends a partition's records. It is always the same one, which keeps them in order.
func (p *producer) clientOf(partition int) *rdkafka.Producer {
	return p.clients[partition%len(p.clients)]
}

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
