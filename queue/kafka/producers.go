package kafka

import (
	"log/slog"
	"math/rand/v2"
	"sync"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// producers hands out the current producer, and replaces one that can no longer be used.
type producers struct {
	clients    *clients
	properties rdkafka.ConfigMap
	log        *slog.Logger
	running    sync.WaitGroup

	mu      sync.Mutex
	current *producer // nil until the next acquire, after one is retired
}

// newProducers starts the first producer at once, which checks the properties and connects early.
func newProducers(clients *clients, properties rdkafka.ConfigMap, log *slog.Logger) (*producers, error) {
	ps := &producers{clients: clients, properties: properties, log: log}
	first, err := ps.acquire()
	if err != nil {
		return nil, err
	}
	first.release()
	return ps, nil
}

// acquire returns a producer that stays open until it is released.
func (ps *producers) acquire() (*producer, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.current == nil {
		client, err := ps.clients.newProducer(ps.properties)
		if err != nil {
			return nil, err
		}
		fresh := &producer{client: client, id: rand.Uint64(), sequences: map[partitionID]uint64{}}
		ps.running.Go(func() { ps.watch(fresh) })
		ps.current = fresh
	}
	ps.current.users.Add(1)
	return ps.current, nil
}

// watch retires a producer after a fatal error, upon which librdkafka fails all that it holds.
func (ps *producers) watch(p *producer) {
	for event := range p.client.Events() {
		if err, ok := event.(rdkafka.Error); ok && err.IsFatal() {
			ps.log.Warn("replacing the Kafka producer after a fatal error", "error", ps.clients.redact(err))
			ps.mu.Lock()
			if ps.current == p {
				ps.retire()
			}
			ps.mu.Unlock()
		}
	}
}

// reset makes later calls use a new producer.
func (ps *producers) reset() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.retire()
}

// retire closes the current producer once its users are done. The caller holds mu.
func (ps *producers) retire() {
	if old := ps.current; old != nil {
		ps.current = nil
		ps.running.Go(func() {
			old.users.Wait()
			old.client.Close()
		})
	}
}

func (ps *producers) close() {
	ps.mu.Lock()
	if ps.current != nil {
		// Only records whose callers have left can remain, and those were promised nothing.
		_ = ps.current.client.Purge(rdkafka.PurgeQueue | rdkafka.PurgeInFlight | rdkafka.PurgeNonBlocking)
	}
	ps.retire()
	ps.mu.Unlock()
	ps.running.Wait()
}
