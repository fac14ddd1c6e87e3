package apply

import (
	"sync"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/table"
)

// A record is a queue.Record on its way through a pass.
type record struct {
	queue.Record
	// table is the definition that the record is read under.
	table *table.Table
	// applied counts the writes that earlier batches took. If there are any, verdict is theirs.
	applied int
	// memoID is set if the record has an idempotency key, and verdict once that is looked up.
	memoID  string
	verdict database.Verdict
}

// A write is a table.Write with its origin.
type write struct {
	table.Write
	record *record
	index  int
	// fault is why the write could not be decoded.
	fault *table.WriteError
}

// A chunk is some consecutive writes, all read under one table.
type chunk struct {
	table *table.Table
	// records are those that start in this chunk.
	records []*record
	writes  []write
	// open is set if the last record goes on in the next chunk.
	open bool
	// bytes is the size of the writes' values, numbers among them, and recordBytes that of the largest record.
	bytes, recordBytes int
	memory             *table.Memory
}

var chunks = sync.Pool{New: func() any { return &chunk{memory: new(table.Memory)} }}

func (c *chunk) release() {
	clear(c.records)
	clear(c.writes)
	c.memory.Reset()
	*c = chunk{records: c.records[:0], writes: c.writes[:0], memory: c.memory}
	chunks.Put(c)
}

// workingBytes estimates the memory that it takes to fetch, decode and merge chunks like this
// one. A record is held by the queue's client and by the job, and so is the one after it.
func (c *chunk) workingBytes() int {
	return 4*c.recordBytes + (maxDecoders+documentFactor)*c.bytes
}

// continues reports whether the record of the write at an index has more writes after it.
func (c *chunk) continues(i int) bool {
	if i+1 == len(c.writes) {
		return c.open
	}
	return c.writes[i+1].record == c.writes[i].record
}

// recordsBefore returns the records that start before the write at an index.
func (c *chunk) recordsBefore(end int) []*record {
	later := 0
	for _, w := range c.writes[end:] {
		if w.index == w.record.applied {
			later++
		}
	}
	return c.records[:len(c.records)-later]
}

// indexOf returns the index of one of the chunk's writes.
func (c *chunk) indexOf(w *write) int {
	i := 0
	for &c.writes[i] != w {
		i++
	}
	return i
}
