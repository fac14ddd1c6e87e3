package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"mergeq/queue"
)

// batchSize bounds what must be loaded to read one record. A larger record is a batch by itself.
const batchSize = 64 << 10

var (
	errCorrupt = errors.New(dataFile + " is corrupt")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A batch is consecutive records of one partition and one commit: a row of the batches table.
type batch struct {
	position int64
	count    int64
	time     int64
	checksum uint32
	records  []byte
}

func (b *batch) first() int64 { return b.position & maxOffset }
func (b *batch) end() int64   { return b.first() + b.count }

// encodedSize is at least what a record takes in a batch.
func encodedSize(r *queue.Record) int {
	return len(r.Value) + len(r.IdempotencyKey) + len(r.Digest) + 3*binary.MaxVarintLen32
}

func (b *batch) add(r *queue.Record) {
	b.records = slices.Grow(b.records, encodedSize(r))
	b.records = appendField(b.records, r.Value)
	b.records = appendField(b.records, r.IdempotencyKey)
	b.records = appendField(b.records, r.Digest)
	b.count++
}

func appendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

// seal gives the batch its place in the log.
func (b *batch) seal(position, time int64) {
	b.position, b.time = position, time
	b.checksum = b.sum()
}

func (b *batch) sum() uint32 {
	header, _ := binary.Append(nil, binary.BigEndian, []int64{b.position, b.count, b.time}) // Integers always encode.
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, b.records)
}

func (b *batch) verify() error {
	if b.checksum != b.sum() {
		return b.corrupt("fails its checksum")
	}
	return nil
}

func (b *batch) corrupt(how string) error {
	return fmt.Errorf("%w: the batch at offset %d %s", errCorrupt, b.first(), how)
}

// each visits the records that lie in a span. Their values are slices of the batch.
func (b *batch) each(span queue.Span, visit func(queue.Record) error) error {
	r := queue.Record{Partition: span.Partition, Time: time.Unix(0, b.time)}
	rest, end := b.records, min(b.end(), span.To)
	for r.Offset = b.first(); r.Offset < end; r.Offset++ {
		value, afterValue, _ := cutField(rest)
		key, afterKey, _ := cutField(afterValue)
		digest, afterDigest, ok := cutField(afterKey)
		if rest = afterDigest; !ok {
			return b.corrupt("is cut short")
		}
		if r.Offset < span.From {
			continue
		}
		r.Value, r.IdempotencyKey, r.Digest = value, string(key), string(digest)
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

// cutField splits off one field. A failure leaves no rest, so every later cut fails too.
func cutField(data []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data[n:])) {
		return nil, nil, false
	}
	data = data[n:]
	return data[:size:size], data[size:], true
}
