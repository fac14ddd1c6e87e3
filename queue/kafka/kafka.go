// Package kafka is the queue on Apache Kafka, through librdkafka. It runs three kinds of client, so that
// none waits behind another's requests: producers, one admin client, and consumers that never join their group.
//
// # The life of an Append
//
// Append (append.go) checks its records against the topic's size limit (recordlimit.go), and takes a producer (producer.go)
// that knows the partitions to have leaders (leaders.go). It reserves buffer space (buffer.go), and joins the topic
// writer's open produce batch. Any failure up to here is queue.ErrNotQueued. The batch's own goroutine waits briefly
// for more appends, hands all the records to the producer, collects their delivery reports, frees the buffer
// space, and wakes the callers.
//
// There are several producers, each suited to a kind of load. The one for requests of several partitions has four
// librdkafka clients, and so four connections to a broker. Within a producer, a partition always has the same client,
// and its records stay in order. Between producers there is no order, and an Append needs none: it returns nil only
// when its records are stored.
//
// # The life of a Read
//
// Read (read.go) leases a consumer from one of several pools (consumer.go), and assigns it all the spans. A cursor
// polls the consumer into a chunk of bounded size, and Read visits the chunk before it polls for the next.
// If the records turn out not to suit the consumer, the Read goes on with one from another pool.
//
// # Who owns each buffer
//
// The records of an Append stay the caller's. The batch reads them until librdkafka has made its copies, and Append
// does not return before then, even if it is cancelled. The records of a Read are copied into Go's heap as they are
// polled, and belong to visit. librdkafka's own memory is outside Go's limit, so the package bounds it: the buffer
// limits do so for the producers, and the size and number of the consumers for Reads.
//
// # Locks
//
//   - topicWriter.mu guards which produce batch is open, and the contents of that batch.
//   - producerSource.mu guards which producer is current.
//   - producer.sequenceMu guards the sequence numbers, and keeps records in their order.
//   - mirror.mu guards the offsets that are still to be committed.
//
// None of these is taken while another is held, and none is held while waiting for a broker. What a call may wait
// for, it takes in a fixed order. An Append takes its topic's buffer space before the shared space. A Read gives back
// any consumer before it waits for a memory.Slot, and takes the slot before the large consumer.
//
// # The other files
//
// topics.go creates and deletes topics, and settings.go gives them what settings the cluster allows. offsets.go
// finds watermarks and trims, and mirror.go commits offsets for lag tools. admin.go makes single admin requests.
// message.go is the stored format of a record. clients.go and properties.go configure librdkafka, and errors.go
// classifies its errors.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/singleflight"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

const (
	// stallTimeout is how long any call waits for brokers that make no progress.
	stallTimeout = 5 * time.Second
	// probeTimeout bounds a request that only finds out whether the brokers are there.
	probeTimeout = 3 * time.Second
)

// A Config says how to reach a cluster.
type Config struct {
	// Brokers is a list of host:port, separated by commas.
	Brokers string
	// PropertiesFile optionally names a file of librdkafka properties, one name=value a
	// line, for TLS, SASL and tuning. Those that the queue depends on are ignored.
	PropertiesFile string
	// Group is the consumer group that Mirror commits to. The default is mergeq.
	Group string
	// Log also takes librdkafka's lines. The default is slog.Default.
	Log *slog.Logger
}

// A Queue is a queue.Queue with a Kafka topic for each log.
type Queue struct {
	log     *slog.Logger
	clients *clientFactory

	producers *producerSet
	consumers *consumerPools
	admin     *admin
	mirror    *mirror
	// closers has a function for each of those four that has been started, so that a failed Open can stop them too.
	closers []func()
	// closeOnce runs closeWithTimeout the first time, and returns the same result after that.
	closeOnce func() error

	// buffers bounds the bytes that the producers hold, and slots the Reads that hold large records.
	buffers sharedBuffers
	slots   memory.Slots

	// topics maps a topic's name to its *topicState.
	topics sync.Map
	// limitReads lets concurrent appends to a topic share one request for its record limit.
	limitReads singleflight.Group
}

var _ queue.Queue = (*Queue)(nil)

// Open returns a Queue. It connects in the background, so the brokers need not be up.
func Open(config Config) (*Queue, error) {
	if config.Brokers == "" {
		return nil, errors.New("open Kafka: no brokers given")
	}
	config.Group = cmp.Or(config.Group, "mergeq")
	config.Log = cmp.Or(config.Log, slog.Default())
	memory.LimitMalloc()

	clients, err := newClientFactory(config)
	if err != nil {
		return nil, fmt.Errorf("open Kafka: %w", err)
	}
	q := &Queue{log: config.Log, clients: clients, buffers: newSharedBuffers(), slots: memory.NewSlots()}
	if err := q.startClients(); err != nil {
		q.closeClients()
		return nil, fmt.Errorf("open Kafka: %w", err)
	}
	q.closeOnce = sync.OnceValue(q.closeWithTimeout)
	return q, nil
}

func (q *Queue) startClients() error {
	var err error
	q.producers, err = newProducerSet(q.clients, q.log)
	if err != nil {
		return err
	}
	q.closers = append(q.closers, q.producers.close)

	q.admin, err = newAdmin(q.clients)
	if err != nil {
		return err
	}
	q.closers = append(q.closers, q.admin.close)

	q.mirror, err = newMirror(q.clients, q.log)
	if err != nil {
		return err
	}
	q.closers = append(q.closers, q.mirror.close)

	q.consumers = newConsumerPools(q.clients)
	q.closers = append(q.closers, q.consumers.close)
	return nil
}

// Ping implements queue.Queue.
func (q *Queue) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := q.admin.countBrokers(ctx); err != nil {
		return fmt.Errorf("ping Kafka: no broker answers: %w", err)
	}
	return nil
}

// Close implements queue.Queue.
func (q *Queue) Close() error { return q.closeOnce() }

// closeWithTimeout does not wait for ever, as librdkafka would on a host name that never resolves.
func (q *Queue) closeWithTimeout() error {
	closed := make(chan struct{})
	go func() {
		q.closeClients()
		close(closed)
	}()
	select {
	case <-closed:
		return nil
	case <-time.After(2 * stallTimeout):
		return errors.New("close Kafka: its clients did not stop in time")
	}
}

// closeClients closes the clients side by side, since each may wait for a broker that is down.
func (q *Queue) closeClients() {
	var closing sync.WaitGroup
	for _, closer := range q.closers {
		closing.Go(closer)
	}
	closing.Wait()
	q.clients.close()
}

// A partitionID names a partition. Unlike rdkafka.TopicPartition it works as a map key.
type partitionID struct {
	topic  string
	number int
}

// at returns an offset of the partition, in librdkafka's form.
func (p partitionID) at(offset int64) rdkafka.TopicPartition {
	return rdkafka.TopicPartition{Topic: &p.topic, Partition: int32(p.number), Offset: rdkafka.Offset(offset)}
}
