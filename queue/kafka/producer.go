package kafka

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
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
	// sequence number of our own, by which an update recognizes a copy.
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
