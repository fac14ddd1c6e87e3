package kafka

import (
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue/internal/memory"
)

// A profile sizes one kind of consumer. The three profiles together bound the memory of all Reads.
//
// No setting of a fetch bounds its response, because a broker sends the first batch whole however large it is.
// So the many ordinary consumers refuse a large response, before they allocate it, and one consumer takes those.
// Each consumer holds at most its prefetched bytes, and one response from each broker that it is reading.
type profile struct {
	// consumers is the size of the pool.
	consumers int
	// fetchBytes is what a fetch asks of a broker, and partitionBytes what it asks of one partition.
	// A fetch of the smallest records takes about eight times its size once librdkafka has parsed it.
	fetchBytes, partitionBytes int
	// responseBytes is the size above which a response is refused.
	responseBytes int
	// prefetchBytes is how much may wait to be polled before fetching pauses.
	prefetchBytes int
	// wait is how long a fetch idles at the end of the log, where it holds up the consumer's next read.
	wait time.Duration
	// A chunk is visited once it has chunkRecords or chunkBytes.
	chunkRecords, chunkBytes int
}

const (
	// ordinaryResponse holds a full batch of a producer with the default settings, and what a response says about each partition.
	ordinaryResponse = 1<<20 + 128<<10
	// messageOverhead is about what librdkafka spends on a record beside its bytes.
	messageOverhead = 384
)

var (
	// glanceProfile suits a few records of each partition. Little is fetched beyond them.
	glanceProfile = profile{
		consumers:      16,
		fetchBytes:     512 << 10,
		partitionBytes: 32 << 10,
		responseBytes:  ordinaryResponse,
		prefetchBytes:  32 << 10,
		chunkRecords:   4096,
		chunkBytes:     memory.Ordinary,
	}
	// drainProfile suits a backlog. The wait keeps the consumer from spinning while visit is slow.
	drainProfile = profile{
		consumers:      8,
		fetchBytes:     1 << 20,
		partitionBytes: 1 << 20,
		responseBytes:  ordinaryResponse,
		prefetchBytes:  3 << 20,
		wait:           5 * time.Millisecond,
		chunkRecords:   256,
		chunkBytes:     memory.Ordinary,
	}
	// largeProfile takes any record. The chunk is a Read's turn, and is long because each turn wastes a fetch.
	largeProfile = profile{
		consumers:      1,
		fetchBytes:     1 << 20,
		partitionBytes: 1 << 20,
		responseBytes:  100_000_000, // librdkafka's default, since an operator may let a topic take more than maxRecord.
		prefetchBytes:  32 << 10,
		chunkRecords:   16_384,
		chunkBytes:     8 << 20,
	}
)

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

func (p profile) properties() rdkafka.ConfigMap {
	return rdkafka.ConfigMap{
		"max.partition.fetch.bytes":  p.partitionBytes,
		"fetch.max.bytes":            p.fetchBytes,
		"message.max.bytes":          p.fetchBytes, // Only because fetch.max.bytes may not be below it.
		"receive.message.max.bytes":  p.responseBytes,
		"queued.max.messages.kbytes": p.prefetchBytes >> 10,
		"queued.min.messages":        p.prefetchBytes / messageOverhead,
		"fetch.wait.max.ms":          int(p.wait.Milliseconds()),
	}
}
