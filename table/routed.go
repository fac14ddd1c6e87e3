package table

import (
	"errors"
	"io"
	"time"
)

// A RoutedWrite is one write of a stream, as each of the stream's tables reads it.
// Its parts live as those of a Write do.
type RoutedWrite struct {
	// Text is the object as it was sent, without any envelope.
	Text string
	// ID is the canonical id, which includes the value of "partition_by". It is set whenever it can be
	// read, even if the write is invalid. It is empty otherwise, and for a stream without ids.
	ID string
	// PartitionKey is what Router.Partition takes. It is empty if it cannot be read.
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
// Its life and its input are those of a Decoder. It is not safe for concurrent use.
type RoutedDecoder struct {
	// Incoming is set for writes that are not yet accepted. It opens envelopes, refuses what
	// Decoder.Incoming does, and finds no period closed. Set it before Start.
	Incoming bool

	router *Router
	plain  *Decoder
	own    Memory
}

// NewDecoder returns a RoutedDecoder with no input. Release it when done.
func (r *Router) NewDecoder() *RoutedDecoder {
	if d, ok := r.decoders.Get().(*RoutedDecoder); ok {
		return d
	}
	return &RoutedDecoder{router: r, plain: r.Tables[0].NewDecoder()}
}

// Release ends the life of the decoder, and of any write that is in its own memory.
func (d *RoutedDecoder) Release() {
	d.own.Reset()
	d.Incoming = false
	d.Start(nil, time.Time{})
	d.router.decoders.Put(d)
}

// Start begins on text that was queued at the given time. The text must not change while its writes live.
func (d *RoutedDecoder) Start(text []byte, queuedAt time.Time) {
	d.plain.Incoming = d.Incoming
	d.plain.Start(text, queuedAt)
}

// Next decodes a write into w and memory. If that is nil, the write lasts until the next call.
// Next returns io.EOF after the last write, and otherwise only a *WriteError, for a fault of the write as a whole.
// Unless that is Malformed, w is set and decoding can go on. The fault of one table is in its Write, and is not returned.
func (d *RoutedDecoder) Next(w *RoutedWrite, memory *Memory) error {
	if memory == nil {
		d.own.Reset()
		memory = &d.own
	}
	writes := memory.newWrites(1)
	if err := d.plain.Next(&writes[0], memory); err != nil {
		fault, _ := errors.AsType[*WriteError](err)
		if errors.Is(err, io.EOF) || fault.Malformed {
			return err
		}
		writes[0].Fault = fault
	}
	*w = RoutedWrite{Text: writes[0].Text, PartitionKey: writes[0].Key, Writes: writes}
	return nil
}

// Size returns the bytes that the values of the last write take, in all the tables.
func (d *RoutedDecoder) Size() int { return d.plain.Size() }

// More reports whether another write begins. If not, Next returns io.EOF or finds the text malformed.
func (d *RoutedDecoder) More() bool { return d.plain.More() }

// Skip passes over so many writes without decoding them. It returns io.EOF or a Malformed *WriteError.
func (d *RoutedDecoder) Skip(writes int) error { return d.plain.Skip(writes) }

// CheckSyntax returns the fault of text that is not JSON, or nil.
func (r *Router) CheckSyntax(text []byte) *WriteError { return r.Tables[0].CheckSyntax(text) }
