package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/puddle/v2"

	"mergeq/queue/internal/memory"
)

const (
	// ordinaryResponseBytes holds a full record batch of a producer with the default settings,
	// and what a fetch response says about each partition.
	ordinaryResponseBytes = 1<<20 + 128<<10
	// largestResponseBytes is librdkafka's default, since an operator may let a topic take more than maxRecord.
	largestResponseBytes = 100_000_000
	// messageOverhead is about what librdkafka spends on a fetched record beside its bytes.
	messageOverhead = 384

	// poolWait keeps a Read that waits inside another Read from waiting for ever.
	poolWait = time.Minute
	// consumerIdleTimeout is how long a pool keeps a consumer that nobody uses.
	consumerIdleTimeout = 2 * time.Minute
	// maxKnownPartitions is how many partitions a consumer may learn of before it is replaced.
	// librdkafka keeps some kilobytes for each, read or not, for as long as the consumer lives.
	maxKnownPartitions = 1024
)

var errNoConsumer = errors.New("every consumer is busy with another read")

// consumerProperties are fixed for every consumer: a properties file cannot change them.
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

// A consumerProfile sizes one kind of consumer. The profiles together bound the memory of all Reads.
//
// No setting of a fetch bounds its response, because a broker sends the first record batch whole, however large it is.
// So the many small and medium consumers refuse a large response before they allocate it, and one large consumer takes
// those. Each consumer holds at most its prefetched bytes, and one response from each broker that it is reading.
//
// Compression needs two more profiles, because librdkafka decompresses all the batches of a response at once, and has
// no limit on their sum. It only refuses a zstd batch that would exceed responseBytes. It has no limit for the other
// codecs, whose formats cannot expand by more than about 21 (snappy), 255 (lz4) and 1,030 (gzip) times. So the sum is
// bounded by asking for few bytes, and thus for few batches.
type consumerProfile struct {
	poolSize int
	// fetchBytes is what a fetch asks of a broker, and partitionBytes what it asks of one partition.
	// A fetch of the smallest records takes about eight times its size once librdkafka has parsed it.
	fetchBytes, partitionBytes int
	// responseBytes is the size above which a response is refused.
	responseBytes int
	// prefetchBytes is how much may wait to be polled before fetching pauses.
	prefetchBytes int
	// fetchWait is how long a fetch idles at the end of the log, where it holds up the consumer's next read.
	fetchWait time.Duration
	// A chunk is full, and is visited, once it has chunkRecords or chunkBytes.
	chunkRecords, chunkBytes int
}

var (
	// smallProfile suits a few records of each partition. Little is fetched beyond them.
	smallProfile = consumerProfile{
		poolSize:       16,
		fetchBytes:     512 << 10,
		partitionBytes: 32 << 10,
		responseBytes:  ordinaryResponseBytes,
		prefetchBytes:  32 << 10,
		chunkRecords:   4096,
		chunkBytes:     memory.LargeBytes,
	}
	// mediumProfile suits a backlog. Its fetchWait keeps the consumer from spinning while visit is slow.
	mediumProfile = consumerProfile{
		poolSize:       8,
		fetchBytes:     1 << 20,
		partitionBytes: 1 << 20,
		responseBytes:  ordinaryResponseBytes,
		prefetchBytes:  3 << 20,
		fetchWait:      5 * time.Millisecond,
		chunkRecords:   256,
		chunkBytes:     memory.LargeBytes,
	}
	// largeProfile takes any record. A Read gives the consumer back after each chunk, which wastes a fetch, so chunks are long.
	largeProfile = consumerProfile{
		poolSize:       1,
		fetchBytes:     1 << 20,
		partitionBytes: 1 << 20,
		responseBytes:  largestResponseBytes,
		prefetchBytes:  32 << 10,
		chunkRecords:   16_384,
		chunkBytes:     8 << 20,
	}
	// compressedProfile stands in for the small and the medium one on a topic that may be compressed. A zstd batch
	// takes about 100 bytes at the least, so a response expands to at most 330 times responseBytes, or some 80 MiB.
	compressedProfile = consumerProfile{
		poolSize:       8,
		fetchBytes:     32 << 10,
		partitionBytes: 32 << 10,
		responseBytes:  256 << 10,
		prefetchBytes:  1 << 20,
		fetchWait:      5 * time.Millisecond,
		chunkRecords:   256,
		chunkBytes:     memory.LargeBytes,
	}
	// oneBatchProfile stands in for the large one on such a topic. It asks for the fewest bytes that librdkafka
	// allows, so a response is either one batch, or several that together expand to at most 32 MiB.
	oneBatchProfile = consumerProfile{
		poolSize:       1,
		fetchBytes:     1000,
		partitionBytes: 1000,
		responseBytes:  largestResponseBytes,
		prefetchBytes:  32 << 10,
		chunkRecords:   16_384,
		chunkBytes:     8 << 20,
	}
)

func (p consumerProfile) properties() rdkafka.ConfigMap {
	return rdkafka.ConfigMap{
		"max.partition.fetch.bytes":  p.partitionBytes,
		"fetch.max.bytes":            p.fetchBytes,
		"message.max.bytes":          p.fetchBytes, // It is set only because fetch.max.bytes may not be below it.
		"receive.message.max.bytes":  p.responseBytes,
		"queued.max.messages.kbytes": p.prefetchBytes >> 10,
		"queued.min.messages":        p.prefetchBytes / messageOverhead,
		"fetch.wait.max.ms":          int(p.fetchWait.Milliseconds()),
	}
}

// consumerPools has a pool for each profile.
type consumerPools struct{ small, medium, large, compressed, oneBatch *consumerPool }

func newConsumerPools(clients *clientFactory) *consumerPools {
	return &consumerPools{
		small:  newConsumerPool(clients, smallProfile, consumerIdleTimeout),
		medium: newConsumerPool(clients, mediumProfile, consumerIdleTimeout),
		large:  newConsumerPool(clients, largeProfile, consumerIdleTimeout),

		compressed: newConsumerPool(clients, compressedProfile, consumerIdleTimeout),
		oneBatch:   newConsumerPool(clients, oneBatchProfile, consumerIdleTimeout),
	}
}

func (p *consumerPools) all() []*consumerPool {
	return []*consumerPool{p.small, p.medium, p.large, p.compressed, p.oneBatch}
}

// reset makes later reads use new consumers.
func (p *consumerPools) reset() {
	for _, pool := range p.all() {
		pool.consumers.Reset()
	}
}

func (p *consumerPools) close() {
	var closing sync.WaitGroup
	for _, pool := range p.all() {
		closing.Go(pool.close)
	}
	closing.Wait()
}

// A consumerPool lends out the consumers of one profile, since they take far longer to connect than a short read takes.
type consumerPool struct {
	profile   consumerProfile
	consumers *puddle.Pool[*consumer]
	// stop ends the goroutine that closes idle consumers, which running waits for.
	stop    chan struct{}
	running sync.WaitGroup
}

// A lease is the sole use of a consumer. Its holder must Release it, or Destroy it if the consumer is unfit for use.
type lease = puddle.Resource[*consumer]

func newConsumerPool(clients *clientFactory, profile consumerProfile, idleTimeout time.Duration) *consumerPool {
	consumers, _ := puddle.NewPool(&puddle.Config[*consumer]{ // It fails only on a size below 1.
		MaxSize:     int32(profile.poolSize),
		Constructor: func(context.Context) (*consumer, error) { return newConsumer(clients, profile) },
		Destructor:  func(c *consumer) { _ = c.client.Close() },
	})
	p := &consumerPool{profile: profile, consumers: consumers, stop: make(chan struct{})}
	p.running.Go(func() { p.expireIdle(idleTimeout) })
	return p
}

func (p *consumerPool) acquire(ctx context.Context) (*lease, error) {
	waitCtx, cancel := context.WithTimeout(ctx, poolWait)
	defer cancel()
	lease, err := p.consumers.Acquire(waitCtx)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, errNoConsumer
	}
	return lease, err
}

// expireIdle closes consumers that have been idle for too long, until the pool is closed.
func (p *consumerPool) expireIdle(idleTimeout time.Duration) {
	for {
		select {
		case <-p.stop:
			return
		case <-time.After(idleTimeout / 4):
		}
		for _, lease := range p.consumers.AcquireAllIdle() {
			if lease.IdleDuration() > idleTimeout {
				lease.Destroy()
			} else {
				lease.ReleaseUnused()
			}
		}
	}
}

// close waits until every lease has been given back.
func (p *consumerPool) close() {
	close(p.stop)
	p.running.Wait()
	p.consumers.Close()
}

// A consumer reads some partitions of one topic at a time, from offsets that it is told. Only its lease's holder uses it.
//
// Never assign it a logical offset such as "earliest": librdkafka may finish that look-up during a later read,
// and skip that read's records.
type consumer struct {
	client *rdkafka.Consumer
	// takesLarge is set if a response may hold a record of any size.
	takesLarge bool
	// partitionCounts has the number of partitions of each topic that was looked up, and knownPartitions their sum.
	partitionCounts map[string]int
	knownPartitions int
}

func newConsumer(clients *clientFactory, profile consumerProfile) (*consumer, error) {
	client, err := clients.newConsumer(profile.properties())
	if err != nil {
		return nil, err
	}
	return &consumer{
		client:          client,
		takesLarge:      profile.responseBytes > ordinaryResponseBytes,
		partitionCounts: map[string]int{},
	}, nil
}

// assign starts fetching each span from its start.
func (c *consumer) assign(topic string, spans spanSet) error {
	highest := 0
	for partition := range spans {
		highest = max(highest, partition)
	}
	// Left to itself, librdkafka may take a second to look up a new topic, and minutes for a new partition.
	if highest >= c.partitionCounts[topic] {
		if _, err := c.lookUpLeaders(topic); err != nil {
			return err
		}
	}
	return c.client.Assign(spans.starts(topic))
}

// lookUpLeaders refreshes the consumer's view of a topic, and returns the broker that leads each partition.
func (c *consumer) lookUpLeaders(topic string) ([]int32, error) {
	metadata, err := c.client.GetMetadata(&topic, false, int(probeTimeout.Milliseconds()))
	if err != nil {
		return nil, fmt.Errorf("no broker answers: %w", err)
	}
	partitions := metadata.Topics[topic].Partitions
	c.knownPartitions += len(partitions) - c.partitionCounts[topic]
	c.partitionCounts[topic] = len(partitions)

	leaders := make([]int32, len(partitions))
	for _, partition := range partitions {
		if int(partition.ID) < len(leaders) {
			leaders[partition.ID] = partition.Leader
		}
	}
	return leaders, nil
}

// positions returns for each span the offset after the last record or transaction
// marker that was polled. That is negative before the first.
func (c *consumer) positions(topic string, spans spanSet) ([]rdkafka.TopicPartition, error) {
	return c.client.Position(spans.starts(topic))
}

// endsAt reports whether the last response showed a partition to end at an offset. It asks no broker.
func (c *consumer) endsAt(partition partitionID, offset int64) bool {
	_, high, err := c.client.GetWatermarkOffsets(partition.topic, int32(partition.number))
	return err == nil && high == offset
}

// pause stops fetching one partition. It stays assigned, so that polling frees what was fetched of it.
func (c *consumer) pause(partition partitionID) error {
	return c.client.Pause([]rdkafka.TopicPartition{partition.at(0)})
}

// unassign stops fetching, and frees what has arrived. After an error the consumer is unfit for use.
//
// It does not free the answer to a fetch that is still in flight. librdkafka puts that in
// the partition's own queue, where no poll finds it until that partition is assigned again.
func (c *consumer) unassign() error {
	partitions, err := c.client.Assignment()
	if err != nil {
		return err
	}
	if err := c.client.Unassign(); err != nil {
		return err
	}
	// A pause would outlast the assignment.
	if err := c.client.Resume(partitions); err != nil {
		return err
	}
	return c.discardEvents()
}

// unassignAfterFetches is an unassign that leaves nothing behind, and takes a round trip.
func (c *consumer) unassignAfterFetches() error {
	partitions, err := c.client.Assignment()
	if err != nil {
		return err
	}
	if err := c.client.Pause(partitions); err != nil {
		return err
	}
	if err := c.awaitFetches(partitions); err != nil {
		return err
	}
	return c.unassign()
}

// awaitFetches asks the partitions' leaders a cheap question. A broker answers in order, so earlier fetches end first.
func (c *consumer) awaitFetches(partitions []rdkafka.TopicPartition) error {
	ends := slices.Clone(partitions)
	for i := range ends {
		ends[i].Offset = rdkafka.OffsetEnd
	}
	_, err := c.client.OffsetsForTimes(ends, int(probeTimeout.Milliseconds()))
	return err
}

// discardEvents frees what librdkafka has marked as outdated, end-of-partition events included.
func (c *consumer) discardEvents() error {
	for {
		switch event := c.client.Poll(0).(type) {
		case nil:
			return nil
		case rdkafka.Error:
			// librdkafka does not report the same failure of a connection twice in
			// a row, so the next read would wait for this response in silence.
			if event.Code() == rdkafka.ErrBadMsg {
				return event
			}
		}
	}
}
