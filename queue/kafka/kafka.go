// Package kafka is the queue on Apache Kafka, through librdkafka.
//
// It runs three kinds of client, so that none waits behind another's requests:
// producers, one admin client, and consumers that never join their group.
//
// librdkafka's memory is outside Go's limit, so the package bounds it. An Append takes room before the
// producer copies its records (room.go). A Read (read.go) leases a consumer of one of three sizes
// (profiles.go), and a cursor follows all its spans through that consumer (cursor.go).
//
// Hosted clusters forbid some topic settings and do not report others. Ensure insists only on the vital
// ones (ensure.go), takes what it can get of the rest (optional.go), and Append keeps to the record
// limit that results (limit.go).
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

// patience is how long any call waits for brokers that make no progress.
const patience = 5 * time.Second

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
	clients *clients
	admin   *admin
	// producers send at once, and lingering ones wait for the rest of a large wave.
	producers, lingering *producers
	// batchSize is the most that those two put in a produce batch. smallBatches serve topics that take less.
	batchSize       int
	smallBatches    smallBatches
	room, spareRoom room
	// glances, drains and large lend the consumers of each profile.
	glances, drains, large *pool
	slots                  memory.Slots
	mirror                 *mirror

	lanes      sync.Map // topic → *lane
	topicIDs   sync.Map // topic → the ID that it was last seen with
	largeSeen  sync.Map // topic → when it last showed a large record
	refused    sync.Map // topicSetting → true, for optional settings that are not tried again
	limitReads singleflight.Group
	close      func() error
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
	clients, err := newClients(config)
	if err != nil {
		return nil, fmt.Errorf("open Kafka: %w", err)
	}
	q := &Queue{log: config.Log, clients: clients, room: newRoom(sharedRoom), spareRoom: newRoom(spareRoom), slots: memory.NewSlots()}
	if err := q.start(); err != nil {
		clients.close()
		return nil, fmt.Errorf("open Kafka: %w", err)
	}
	return q, nil
}

func (q *Queue) start() (err error) {
	var undo []func()
	defer func() {
		for i := 0; err != nil && i < len(undo); i++ {
			undo[i]()
		}
	}()
	if q.producers, err = newProducers(q.clients, producerProperties, q.log); err != nil {
		return err
	}
	undo = append(undo, q.producers.close)
	if q.lingering, err = newProducers(q.clients, merge(producerProperties, rdkafka.ConfigMap{"linger.ms": 1}), q.log); err != nil {
		return err
	}
	undo = append(undo, q.lingering.close)
	if q.admin, err = newAdmin(q.clients); err != nil {
		return err
	}
	undo = append(undo, q.admin.close)
	if q.mirror, err = newMirror(q.clients, q.log); err != nil {
		return err
	}
	q.batchSize = q.clients.batchSize()
	q.smallBatches = newSmallBatches(q.clients, q.log)
	q.glances = newPool(q.clients, glanceProfile, idleLife)
	q.drains = newPool(q.clients, drainProfile, idleLife)
	q.large = newPool(q.clients, largeProfile, idleLife)
	q.close = sync.OnceValue(q.stop)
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
func (q *Queue) Close() error { return q.close() }

// stop does not wait for ever, as librdkafka would on a name that never resolves.
func (q *Queue) stop() error {
	stopped := make(chan struct{})
	go func() {
		var group sync.WaitGroup
		group.Go(q.producers.close)
		group.Go(q.lingering.close)
		group.Go(q.smallBatches.close)
		group.Go(q.glances.close)
		group.Go(q.drains.close)
		group.Go(q.large.close)
		group.Go(q.mirror.close)
		q.admin.close()
		group.Wait()
		q.clients.close()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-time.After(2 * patience):
		return errors.New("close Kafka: its clients did not stop in time")
	}
}
