package embedded

import (
	"bytes"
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

// format2Marker starts a batch whose records have revisions. A batch of format 1 starts with a length as a varint.
// These bytes are an overlong varint for 0, which no encoder writes, so one file can hold both kinds of batch.
const format2Marker = "\x80\x00"

var (
	errCorrupt = errors.New(dataFile + " is corrupt")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A recordBatch is consecutive records of one partition and one commit: a row of the batches table.
// schema.sql describes its fields, and how the records are encoded.
type recordBatch struct {
	position int64
	count    int64
	time     int64
	checksum uint32
	records  []byte
}

// first and end bound the batch's offsets: it holds [first, end).
func (b *recordBatch) first() int64 { return b.position & maxOffset }
func (b *recordBatch) end() int64   { return b.first() + b.count }

// encodedSize is at least what a record takes in a batch.
func encodedSize(r *queue.Record) int {
	const framing = len(format2Marker) + 3*binary.MaxVarintLen32 + binary.MaxVarintLen64
	return len(r.Value) + len(r.IdempotencyKey) + len(r.Digest) + framing
}

// add copies a record to the end of the batch.
func (b *recordBatch) add(r *queue.Record) {
	b.records = slices.Grow(b.records, encodedSize(r))
	if b.count == 0 {
		b.records = append(b.records, format2Marker...)
	}
	b.records = appendField(b.records, r.Value)
	b.records = appendField(b.records, r.IdempotencyKey)
	b.records = appendField(b.records, r.Digest)
	b.records = binary.AppendUvarint(b.records, r.Revision)
	b.count++
}

func appendField[T string | []byte](data []byte, field T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

// seal gives the batch its place in the log.
func (b *recordBatch) seal(position, time int64) {
	b.position = position
	b.time = time
	b.checksum = b.computeChecksum()
}

func (b *recordBatch) computeChecksum() uint32 {
	header, _ := binary.Append(nil, binary.BigEndian, []int64{b.position, b.count, b.time}) // Integers always encode.
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, b.records)
}

func (b *recordBatch) verify() error {
	if b.checksum != b.computeChecksum() {
		return b.corrupt("fails its checksum")
	}
	return nil
}

func (b *recordBatch) corrupt(how string) error {
	return fmt.Errorf("%w: the batch at offset %d %s", errCorrupt, b.first(), how)
}

// each visits the records that lie in a span. Their values are slices of the batch.
func (b *recordBatch) each(span queue.Span, visit func(queue.Record) error) error {
	rest, hasRevisions := bytes.CutPrefix(b.records, []byte(format2Marker))
	fields := decoder{rest: rest}
	r := queue.Record{Partition: span.Partition, Time: time.Unix(0, b.time)}
	end := min(b.end(), span.To)
	for offset := b.first(); offset < end; offset++ {
		r.Offset = offset
		r.Value = fields.bytes()
		key := fields.bytes()
		digest := fields.bytes()
		if hasRevisions {
			r.Revision = fields.number()
		}
		if fields.failed {
			return b.corrupt("is cut short")
		}
		if offset < span.From {
			continue
		}
		r.IdempotencyKey = string(key)
		r.Digest = string(digest)
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}

// A decoder takes fields off the front of a batch. What it returns means nothing once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	number, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[n:]
	return number
}

func (d *decoder) bytes() []byte {
	size := d.number()
	if size > uint64(len(d.rest)) {
		d.failed = true
		return nil
	}
	field := d.rest[:size:size]
	d.rest = d.rest[size:]
	return field
}
