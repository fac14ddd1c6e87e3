package table

import (
	"time"
)

// notAnObject is the format of the fault of whatever else stands where a write should.
const notAnObject = "%.60s is not a JSON object"

// A Decoder reads writes from JSON objects, arrays of them, or any sequence of the two.
// It takes a write's members as they come, which is the fastest way when each is a column.
// Its life is Table.NewDecoder, then Start and any number of Next for each text, and then Release.
// It is not safe for concurrent use.
type Decoder struct {
	// Incoming is set for writes that are not yet accepted. It refuses ambiguous values, which
	// are still read from a queued record, since that must go on meaning what it did.
	Incoming bool

	sequence
	writeBuilder
	// own is the memory of a write for which the caller gave none.
	own Memory
	// routed does all the work for a mapped table. It is nil for any other.
	routed *RoutedDecoder

	// nextColumn holds, for each column, the one that followed it last time. Its extra last entry is for the start of
	// an object. Senders mostly keep their fields in one order, so a comparison with this saves a map lookup.
	nextColumn []int
}

// NewDecoder returns a Decoder with no input. Release it when done.
func (t *Table) NewDecoder() *Decoder {
	if d, ok := t.decoders.Get().(*Decoder); ok {
		return d
	}
	d := &Decoder{writeBuilder: newWriteBuilder(t), nextColumn: make([]int, len(t.Open)+1)}
	if t.mapped {
		d.routed = t.router.NewDecoder()
	}
	return d
}

// Release ends the life of the Decoder, and of any write that is in its own memory.
func (d *Decoder) Release() {
	d.own.Reset()
	d.memory = nil
	d.Incoming = false
	d.Start(nil, time.Time{})
	d.table.decoders.Put(d)
}

// CheckSyntax returns the fault of text that is not JSON, or nil.
func (t *Table) CheckSyntax(text []byte) *WriteError { return t.router.CheckSyntax(text) }

// Start begins on text that was sent at the given time. The text must not change while its writes live.
func (d *Decoder) Start(text []byte, sentAt time.Time) {
	if d.routed != nil {
		d.routed.Incoming = d.Incoming
		d.routed.Start(text, sentAt)
		return
	}
	d.start(text)
	d.sentAt = sentAt
}

// Next decodes a write into w and memory. If that is nil, the write lasts until the next call.
// Next returns io.EOF after the last write, and otherwise only a *WriteError. Unless that
// is Malformed, w.Text is set and decoding can go on. A write that the table's "where" passes over is not Matched.
func (d *Decoder) Next(w *Write, memory *Memory) error {
	d.memory = memory
	if memory == nil {
		d.own.Reset()
		d.memory = &d.own
	}
	if d.routed != nil {
		return d.nextMapped(w)
	}
	d.index++
	d.number = d.index
	d.incoming = d.Incoming
	kind, err := d.advance()
	if err != nil {
		return err
	}
	*w = Write{}
	d.fault = nil
	d.size = 0
	if kind == '{' {
		err = d.readWrite(w)
	} else {
		err = d.readNonObject(w)
	}
	if err != nil {
		return err
	}
	if d.fault != nil {
		return d.fault
	}
	return nil
}

func (d *Decoder) nextMapped(w *Write) error {
	var routed RoutedWrite
	err := d.routed.Next(&routed, d.memory)
	if routed.Writes == nil {
		return err
	}
	*w = routed.Writes[0]
	w.Text = routed.Text
	d.size = d.routed.Size()
	if err == nil && w.Fault != nil {
		return w.Fault
	}
	return err
}

// Size returns the bytes that the values of the last write take. A number such as 1e999 is
// written out, so this can be far more than the write's text.
func (d *Decoder) Size() int { return d.size }

// More reports whether another write begins. If not, Next returns io.EOF or finds the text malformed.
func (d *Decoder) More() bool {
	if d.routed != nil {
		return d.routed.More()
	}
	return d.more()
}

// Skip passes over so many writes without decoding them. It returns io.EOF or a Malformed *WriteError.
func (d *Decoder) Skip(writes int) error {
	if d.routed != nil {
		return d.routed.Skip(writes)
	}
	return skip(writes, d.next)
}

// readNonObject reads and refuses whatever stands where a write should.
func (d *Decoder) readNonObject(w *Write) error {
	raw, err := d.readWhole()
	if err != nil {
		return err
	}
	w.Text = raw
	d.refuse("", notAnObject, raw)
	return nil
}

// readWrite reads an object into w. It returns an error only for malformed text, and notes any other in d.fault.
func (d *Decoder) readWrite(w *Write) error {
	d.begin()
	err := d.readObject(w)
	d.end(w, err == nil)
	return err
}

// readObject reads the members of an object into cells, and sets w.Op and w.Text.
func (d *Decoder) readObject(w *Write) error {
	if _, err := d.json.ReadToken(); err != nil {
		return d.malformed("", err)
	}
	start := d.json.InputOffset() - int64(len("{"))
	previous := len(d.table.Open)
	for d.json.PeekKind() != '}' {
		name, err := d.json.value()
		if err != nil {
			return d.malformed("", err)
		}
		raw, err := d.json.value()
		if err != nil {
			return d.malformed(Unquote(name), err)
		}
		if column, ok := d.findColumn(name, previous); ok {
			d.readCell(column, raw)
			previous = column
		} else if Unquote(name) == opField {
			d.readOp(w, raw)
		} else {
			d.refuseUnknown(Unquote(name))
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return d.malformed("", err)
	}
	w.Text = d.text[start:d.json.InputOffset()]
	return nil
}

// findColumn returns the column that a JSON string names. previous indexes d.nextColumn.
func (d *Decoder) findColumn(name string, previous int) (int, bool) {
	expected := d.nextColumn[previous]
	if d.table.Open[expected].jsonName == name {
		return expected, true
	}
	column, ok := d.table.byName[Unquote(name)]
	d.nextColumn[previous] = column
	return column, ok
}
