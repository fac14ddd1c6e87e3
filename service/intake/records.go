package intake

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"mergeq/input/jsonseq"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// maxDecoded bounds the values of one request as they are stored, with exponents written out.
	maxDecoded = 128 << 20
	// checkMemory is what the requests that are being checked may hold together, beside their bodies and records.
	checkMemory = 32 << 20
	// smallBody is the largest body that is checked without a reservation. Such checks end too quickly to add up.
	smallBody = 4 << 10
	// maxCheckWait is how long a request waits for the memory to be checked in.
	maxCheckWait = 5 * time.Second
	// minParallelBody is the size from which a body is checked on two cores.
	minParallelBody = 1 << 20
	// maxPooledBytes is the most that a builder may hold and still be reused.
	maxPooledBytes = 1 << 20
)

var errDecodedTooLarge = fault.New(fault.TooLarge,
	"the writes take more than %d MiB with their numbers' exponents written out: send fewer at a time", maxDecoded>>20)

var errNoTable = fault.New(fault.NoTable,
	`the stream has "partition_by", whose value is read as the type of its tables' key column: declare a table first`)

// A recordBuilder checks a request's writes, and sorts them into one record for each partition.
// It belongs to one request, and owns the records and their values until it is released.
type recordBuilder struct {
	// records has one for each partition that got a write.
	records []queue.Record
	// writes counts the writes in all the records.
	writes int

	// values holds each partition's writes as NDJSON.
	values [][]byte
	// decodedBytes is the size of the writes' values once decoded.
	decodedBytes int
}

var builders = sync.Pool{New: func() any { return new(recordBuilder) }}

func newRecordBuilder() *recordBuilder { return builders.Get().(*recordBuilder) }

// release ends the life of the builder and of its records.
func (b *recordBuilder) release() {
	size := 0
	for _, value := range b.values[:cap(b.values)] {
		size += cap(value)
	}
	if size <= maxPooledBytes {
		builders.Put(b)
	}
}

// build replaces the builder's records with those of a request. It fails if the stream refuses any write.
func (b *recordBuilder) build(stream *catalog.Stream, request Request, checking *mempool.Pool) error {
	if !stream.Router.TakesWrites() {
		return errNoTable
	}
	if len(request.Body) > smallBody {
		memory := checking.Reserve()
		defer memory.Release()
		if err := awaitCheckMemory(&memory, checkCost(stream.Router, len(request.Body))); err != nil {
			return err
		}
	}

	if !b.addInParallel(stream, request.Body) {
		b.reset(stream.Partitions, len(request.Body))
		if err := b.add(stream.Router, request.Body); err != nil {
			return err
		}
	}
	if b.decodedBytes > maxDecoded {
		return errDecodedTooLarge
	}
	return b.makeRecords(request.IdempotencyKey)
}

// reset empties the builder, and gives each partition room for an even share of a body.
func (b *recordBuilder) reset(partitions, bodySize int) {
	clear(b.records) // Otherwise they would keep alive the values that are replaced below.
	b.records = b.records[:0]
	b.writes = 0
	b.decodedBytes = 0
	b.values = slices.Grow(b.values[:0], partitions)[:partitions]
	for p := range b.values {
		b.values[p] = slices.Grow(b.values[p][:0], bodySize/partitions+1)
	}
}

// add checks the writes in text, and appends each to its partition's value. It stops early once they pass maxDecoded.
func (b *recordBuilder) add(router *table.Router, text []byte) error {
	decoder := router.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	decoder.Start(text, time.Now())

	var write table.RoutedWrite
	for b.decodedBytes <= maxDecoded {
		err := decoder.Next(&write, nil)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err := refusal(router, &write, err); err != nil {
			return err
		}
		b.writes++
		b.decodedBytes += decodedSize(&write)
		// A write whose partition key cannot be read goes where the empty key does, to become a reject there.
		p := router.Partition(write.PartitionKey)
		b.values[p] = table.AppendLine(b.values[p], write.Text)
	}
	return nil
}

// refusal returns the error that refuses a write's request, or nil. err is what decoding the write returned.
func refusal(router *table.Router, write *table.RoutedWrite, err error) error {
	if err == nil {
		if invalid := write.Fault(); invalid != nil && router.OnInvalid != table.Reject {
			return invalid
		}
		return nil
	}
	invalid, ok := errors.AsType[*table.WriteError](err)
	if ok && !invalid.Malformed && router.OnInvalid == table.Reject {
		return nil
	}
	return err
}

// decodedSize returns the size of a write's values in the table that takes most of it.
func decodedSize(write *table.RoutedWrite) int {
	largest := 0
	for i := range write.Writes {
		cells := write.Writes[i].Cells
		size := 0
		for j := range cells {
			size += len(cells[j].S)
		}
		largest = max(largest, size)
	}
	return largest
}

// addInParallel is reset and add for a large body of NDJSON, whose two halves it checks on two cores.
// A client that keeps its writes in order has only one request in flight, and so would use only one
// core. With bodies of 4 MB, this gives such a client 1.22 times the throughput.
// The cut is between two of the body's own objects, so it never falls inside an envelope.
//
// It reports false for any other body, and for one that is refused, since the second half
// cannot tell a write's index in the whole. The caller then starts again with add.
func (b *recordBuilder) addInParallel(stream *catalog.Stream, body []byte) bool {
	if len(body) < minParallelBody {
		return false
	}
	middle := jsonseq.LastBoundary(body[:len(body)/2])
	if middle == 0 {
		return false
	}
	b.reset(stream.Partitions, len(body))
	second := new(recordBuilder)
	second.reset(stream.Partitions, len(body)-middle)

	secondDone := make(chan error)
	go func() { secondDone <- second.add(stream.Router, body[middle:]) }()
	firstErr := b.add(stream.Router, body[:middle])
	secondErr := <-secondDone
	if firstErr != nil || secondErr != nil {
		return false
	}

	for p := range b.values {
		b.values[p] = append(b.values[p], second.values[p]...)
	}
	b.writes += second.writes
	b.decodedBytes += second.decodedBytes
	return true
}

// makeRecords makes a record of each partition's value that holds a write.
func (b *recordBuilder) makeRecords(idempotencyKey string) error {
	// The digest tells a retry from another request under the same key. With one
	// partition the record is the whole request, so the update can work it out.
	var digest string
	if idempotencyKey != "" && len(b.values) > 1 {
		digest = apply.Digest(slices.Concat(b.values...))
	}
	for p, value := range b.values {
		if len(value) > queue.MaxValue {
			return fault.New(fault.TooLarge, "the writes take more than %d MiB as JSON: send fewer at a time", MaxBody>>20)
		}
		if len(value) > 0 {
			b.records = append(b.records, queue.Record{Partition: p, Value: value, IdempotencyKey: idempotencyKey, Digest: digest})
		}
	}
	return nil
}

// RecordMemory estimates the memory of the records that Write makes of a body. The caller accounts for it.
func RecordMemory(stream *catalog.Stream, bodySize int) int {
	if stream.Partitions > 1 {
		return 2 * bodySize // Each partition is given its share at the start, and one may get all the writes.
	}
	return bodySize
}

// checkCost estimates the memory that checking a body holds for a moment: a copy of its records,
// and one decoded write. In a JSON column, the six bytes of "1e999," decode to a thousand.
func checkCost(router *table.Router, bodySize int) int {
	const jsonGrowth = table.MaxDigits / 6
	isJSON := func(c table.Column) bool { return c.Type == table.JSON }
	cost := bodySize
	for _, t := range router.Tables {
		if slices.ContainsFunc(t.Open, isJSON) {
			cost += min(jsonGrowth*bodySize, table.MaxDocumentBytes)
		}
	}
	return cost
}

// awaitCheckMemory reserves the memory for one check. The wait is short, since
// the checks that hold the memory wait for nothing but the processor.
func awaitCheckMemory(memory *mempool.Reservation, bytes int) error {
	if memory.Ensure(bytes) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxCheckWait)
	defer cancel()
	if memory.Await(ctx, bytes) != nil {
		return fault.New(fault.Busy, "the server is checking all the writes that it has memory for")
	}
	return nil
}
