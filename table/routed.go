package table

import (
	"errors"
	"math"
	"time"
)

// A RoutedWrite is one write of a stream, as each of the stream's tables reads it.
// Like a Write, it points into the decoded text and into a Memory, and must not outlive them.
type RoutedWrite struct {
	// Text is the object as it was sent, without any envelope.
	Text string
	// ID is the canonical id, which includes the value of "partition_by". It is set whenever it can be
	// read, even if the write is invalid. It is empty otherwise, and for a stream without ids.
	ID string
	// PartitionKey is what Router.Partition takes. It is empty if it cannot be read, and then no table can take the write.
	PartitionKey string
	// Writes is in step with Router.Tables. A table whose "where" does not match has one that is not Matched.
	Writes []Write
}

// Fault returns the first fault of any table, or nil. It is Closed only if all the faults are.
func (w *RoutedWrite) Fault() *WriteError {
	var closed *WriteError
	for i := range w.Writes {
		fault := w.Writes[i].Fault
		if fault != nil && !fault.Closed {
			return fault
		}
		if closed == nil {
			closed = fault
		}
	}
	return closed
}

// A RoutedDecoder reads the writes of a stream, and parses each once for all the tables.
// It is used as a Decoder is, and takes the same input. It is not safe for concurrent use.
type RoutedDecoder struct {
	// Incoming is set for writes that are not yet accepted. It opens envelopes, refuses what
	// Decoder.Incoming does, and finds no period closed. Set it before Start.
	Incoming bool
	// Validated means the same as Decoder.Validated. Set it before Start.
	Validated bool
	// Untimed is set while the time given to Start is only what a producer says. A write that needs the append time is then invalid.
	Untimed bool

	router *Router
	// plain does all the work for the own stream of a table that is not mapped. It is nil for any other.
	plain *Decoder
	own   Memory

	sequence envelopeSequence
	paths    pathReader
	mappers  []mapper
	queuedAt time.Time
	// size is the bytes of the last write's values.
	size int
	// canonical holds a value while it is compared.
	canonical []byte
	// decoded is in step with the router's readings. It points into the current text.
	decoded []decodedValue
}

// NewDecoder returns a RoutedDecoder with no input. Release it when done.
func (r *Router) NewDecoder() *RoutedDecoder {
	if d, ok := r.decoders.Get().(*RoutedDecoder); ok {
		return d
	}
	d := &RoutedDecoder{router: r}
	if !r.shared && !r.Tables[0].mapped {
		d.plain = r.Tables[0].NewDecoder()
		return d
	}
	d.paths = newPathReader(r.paths)
	d.decoded = make([]decodedValue, len(r.readings))
	if r.envelope != nil {
		trie := newPathTrie()
		d.sequence.node = trie.add(r.envelope)
		d.sequence.paths = newPathReader(trie)
	}
	for i, t := range r.Tables {
		d.mappers = append(d.mappers, newMapper(d, t, &r.routes[i]))
	}
	return d
}

// Release ends the life of the decoder, and of any write that is in its own memory.
func (d *RoutedDecoder) Release() {
	d.own.Reset()
	d.Incoming = false
	d.Validated = false
	d.Untimed = false
	d.Start(nil, time.Time{})
	// A pooled decoder must not keep its text or the caller's memory alive.
	d.paths.reset()
	for i := range d.mappers {
		d.mappers[i].memory = nil
	}
	if d.plain != nil {
		d.plain.memory = nil
	}
	d.router.decoders.Put(d)
}

// Start begins on text that was queued at the given time. The text must not change while its writes live.
func (d *RoutedDecoder) Start(text []byte, queuedAt time.Time) {
	if d.plain != nil {
		d.plain.Incoming = d.isStrict()
		d.plain.Validated = d.Validated
		d.plain.Start(text, queuedAt)
		return
	}
	// Our records hold bare writes. Those of someone else's topic are as they were sent.
	asSent := d.Incoming || d.router.Topic != ""
	d.sequence.start(text, d.Validated, asSent && d.router.envelope != nil)
	d.queuedAt = queuedAt
	clear(d.decoded)
}

// Next decodes a write into w and memory. If memory is nil, the write lasts until the next call.
// Next returns io.EOF after the last write, and otherwise only a *WriteError, for a fault of the write as a whole.
// Unless that is Malformed, w is set and decoding can go on. The fault of one table is in its Write, and is not returned.
func (d *RoutedDecoder) Next(w *RoutedWrite, memory *Memory) error {
	if memory == nil {
		d.own.Reset()
		memory = &d.own
	}
	if d.plain != nil {
		return d.nextPlain(w, memory)
	}
	raw, err := d.sequence.next()
	if err != nil {
		return err
	}
	*w = RoutedWrite{Text: raw, Writes: memory.newWrites(len(d.mappers))}
	d.size = 0
	if raw[0] != '{' {
		return notObjectFault(d.sequence.index, raw)
	}
	d.paths.read(raw)
	context := writeContext{
		memory:   memory,
		sentAt:   d.queuedAt,
		number:   d.sequence.index,
		incoming: d.Incoming,
		strict:   d.isStrict(),
		untimed:  d.Untimed,
	}
	for i := range d.mappers {
		d.mappers[i].mapWrite(&w.Writes[i], raw, &context)
	}
	return d.identify(w, memory)
}

// isStrict reports whether ambiguous values are invalid. Most streams refuse them at intake, so a queued
// one is old and keeps its meaning. A stream that rejects invalid writes queues them, so the update must find them.
func (d *RoutedDecoder) isStrict() bool { return d.Incoming || d.router.OnInvalid == Reject }

// nextPlain is Next for a table that is not mapped.
func (d *RoutedDecoder) nextPlain(w *RoutedWrite, memory *Memory) error {
	text, err := d.plain.next()
	if err != nil {
		return err
	}
	d.plain.memory = memory
	w.Text = text
	w.ID = ""
	w.Writes = memory.newWrites(1)
	only := &w.Writes[0]
	only.Fault = d.plain.readWrite(only, text)
	w.PartitionKey = only.Key
	return nil
}

// Size returns the bytes that the values of the last write take, in all the tables.
func (d *RoutedDecoder) Size() int {
	if d.plain != nil {
		return d.plain.Size()
	}
	return d.size
}

// More reports whether another write begins. If not, Next returns io.EOF or finds the text malformed.
func (d *RoutedDecoder) More() bool {
	if d.plain != nil {
		return d.plain.More()
	}
	return d.sequence.more()
}

// Skip passes over so many writes without decoding them. It returns io.EOF or a Malformed *WriteError.
func (d *RoutedDecoder) Skip(writes int) error {
	if d.plain != nil {
		return d.plain.Skip(writes)
	}
	return skip(writes, d.sequence.next)
}

// CheckSyntax returns the fault of text that is not JSON, or nil.
func (r *Router) CheckSyntax(text []byte) *WriteError {
	d := r.NewDecoder()
	defer d.Release()
	d.Start(text, time.Time{})
	fault, _ := errors.AsType[*WriteError](d.Skip(math.MaxInt))
	return fault
}
