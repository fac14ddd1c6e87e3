package apply

import (
	"sync"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/table"
)

// A record is a queue.Record on its way through a pass.
type record struct {
	queue.Record
	// router holds the definitions that the record is read under.
	router *table.Router
	// applied counts the writes that earlier batches took. If there are any, verdict is theirs.
	applied int
	// keyHash is set if the record has an idempotency key to claim.
	keyHash dedup.Hash
	verdict database.Verdict
}

// isUntimed reports whether the record's time is that of another team's producer, and so cannot be trusted.
func (r *record) isUntimed() bool { return r.ProducerTime && r.router.Topic != "" }

// A write is a table.RoutedWrite with its origin. It is valid for as long as its chunk.
type write struct {
	table.RoutedWrite
	record *record
	// index counts the writes before this one in the record.
	index int
	// invalid is why the write could not be decoded, or nil.
	invalid *table.WriteError
	// idHash is set if the write has an id.
	idHash dedup.Hash
	// verdict is on the write's own id. Its record has a verdict too.
	verdict database.Verdict
	// matched is set if any of the job's tables gets the write.
	matched bool
	// otherRow is set if Job.OnlyKey or a fill leaves the write out.
	otherRow bool
	// hadEffect is set once some table has folded the write and not ignored it. A write to several tables counts as
	// ignored only if it had an effect on none.
	hadEffect bool
}

// isDuplicate reports whether the write, or its whole record, came before.
func (w *write) isDuplicate() bool {
	return w.verdict == database.Duplicate || w.record.verdict == database.Duplicate
}

// isFirstArrival reports whether neither the write's id nor its record's claims came before.
func (w *write) isFirstArrival() bool {
	return w.verdict == database.FirstArrival && w.record.verdict == database.FirstArrival
}

// isToFold reports whether the write is new and valid, and for one of the job's rows.
func (w *write) isToFold() bool {
	return w.matched && !w.otherRow && w.invalid == nil && w.isFirstArrival()
}

// A chunk is one or more consecutive writes, all read under one router.
type chunk struct {
	router *table.Router
	// records are those that start in this chunk.
	records []*record
	writes  []write
	// endsInsideRecord is set if the last record goes on in the next chunk.
	endsInsideRecord bool
	// bytes is the size of the writes' values, numbers among them.
	bytes int
	// recordBytes is the size of the largest record.
	recordBytes int
	// memory holds the writes' cells and keys.
	memory *table.Memory
}

var chunkPool = sync.Pool{New: func() any { return &chunk{memory: new(table.Memory)} }}

func newChunk(router *table.Router) *chunk {
	c := chunkPool.Get().(*chunk)
	c.router = router
	return c
}

func (c *chunk) release() {
	clear(c.records)
	clear(c.writes)
	c.memory.Reset()
	*c = chunk{records: c.records[:0], writes: c.writes[:0], memory: c.memory}
	chunkPool.Put(c)
}

// workingBytes estimates the memory that it takes to fetch, decode and merge chunks like this one. The largest record
// counts four times: the queue's client and the job each hold a copy of it, and of the record after it.
func (c *chunk) workingBytes() int {
	return 4*c.recordBytes + (maxDecoders+documentFactor)*c.bytes
}

// continues reports whether the record of the write at an index has more writes after it.
func (c *chunk) continues(i int) bool {
	if i+1 == len(c.writes) {
		return c.endsInsideRecord
	}
	return c.writes[i+1].record == c.writes[i].record
}

// recordsBefore returns the records that start before the write at an index.
func (c *chunk) recordsBefore(end int) []*record {
	later := 0
	for _, w := range c.writes[end:] {
		startsRecord := w.index == w.record.applied
		if startsRecord {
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
