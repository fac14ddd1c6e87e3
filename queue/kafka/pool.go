package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/puddle/v2"
)

const (
	// poolSize bounds the threads and the prefetched records, which Go's memory limit does not see.
	poolSize = 16
	// poolWait keeps reads that wait inside other reads from waiting for ever.
	poolWait = time.Minute
	idleLife = 2 * time.Minute
)

var errNoConsumer = errors.New("every consumer is busy with another read")

// consumerProperties are fixed for every consumer.
var consumerProperties = rdkafka.ConfigMap{
	"auto.offset.reset":        "error",
	"enable.auto.commit":       false,
	"enable.auto.offset.store": false,
	"enable.partition.eof":     true,
	"isolation.level":          "read_committed",
	"check.crcs":               true,
	"group.protocol":           "classic",
	"fetch.error.backoff.ms":   50,
	"fetch.queue.backoff.ms":   1,
}

var (
	// glanceProperties suit a few records. Little is fetched beyond them, and no fetch
	// idles at the end of the log, where it would hold up the consumer's next read.
	glanceProperties = fetchProperties(32<<10, 32<<10, 0)
	// drainProperties suit a backlog. The wait keeps the consumer from spinning while visit is slow.
	drainProperties = fetchProperties(1<<20, 8<<20, 5*time.Millisecond)
)

// fetchProperties sizes fetches and how far they run ahead. A larger batch still arrives whole.
func fetchProperties(fetchBytes, aheadBytes int, wait time.Duration) rdkafka.ConfigMap {
	return rdkafka.ConfigMap{
		"max.partition.fetch.bytes":  fetchBytes,
		"fetch.max.bytes":            fetchBytes,
		"message.max.bytes":          fetchBytes, // Only because fetch.max.bytes may not be below it.
		"queued.max.messages.kbytes": aheadBytes >> 10,
		"queued.min.messages":        aheadBytes >> 8, // librdkafka spends some 256 bytes on each.
		"fetch.wait.max.ms":          int(wait.Milliseconds()),
	}
}

// A pool lends out consumers, which take far longer to connect than a short read takes.
type pool struct {
	consumers *puddle.Pool[*consumer]
	stop      chan struct{}
	reaping   sync.WaitGroup
}

type lease = puddle.Resource[*consumer]

func newPool(clients *clients, properties rdkafka.ConfigMap, idleLife time.Duration) *pool {
	consumers, _ := puddle.NewPool(&puddle.Config[*consumer]{ // It fails only on a size below 1.
		MaxSize: poolSize,
		Constructor: func(context.Context) (*consumer, error) {
			client, err := clients.newConsumer(properties)
			return &consumer{client: client, met: map[partitionID]bool{}}, err
		},
		Destructor: func(c *consumer) { _ = c.client.Close() },
	})
	p := &pool{consumers: consumers, stop: make(chan struct{})}
	p.reaping.Go(func() { p.reap(idleLife) })
	return p
}

func (p *pool) acquire(ctx context.Context) (*lease, error) {
	limited, cancel := context.WithTimeout(ctx, poolWait)
	defer cancel()
	lease, err := p.consumers.Acquire(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, errNoConsumer
	}
	return lease, err
}

// reap closes the consumers that have been idle for a while.
func (p *pool) reap(idleLife time.Duration) {
	for {
		select {
		case <-p.stop:
			return
		case <-time.After(idleLife / 4):
		}
		for _, lease := range p.consumers.AcquireAllIdle() {
			if lease.IdleDuration() > idleLife {
				lease.Destroy()
			} else {
				lease.ReleaseUnused()
			}
		}
	}
}

// reset makes later reads use new consumers.
func (p *pool) reset() { p.consumers.Reset() }

func (p *pool) close() {
	close(p.stop)
	p.reaping.Wait()
	p.consumers.Close()
}
