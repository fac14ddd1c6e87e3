package table

import "time"

// notAnObject is the error format for JSON that stands where a write should, but is no object.
const notAnObject = "%.60s is not a JSON object"

// A Decoder reads writes from JSON objects, arrays of them, or any sequence of the two.
// It takes a write's members as they come, which is the fastest way when each is a column.
// Get one from Table.NewDecoder. For each text, call Start and then Next for each write. Call Release at the end.
// It is not safe for concurrent use.
type Decoder struct {
	// Incoming is set for writes that are not yet accepted. It refuses ambiguous values, which
	// are still read from a queued record, since that must go on meaning what it did.
	Incoming bool
	// Validated is set for text that AppendLine made of well-formed JSON. Its syntax is not checked again.
	Validated bool

	sequence
	writeBuilder
	// own is the memory of a write for which the caller gave none.
	own Memory
	// routed does all the work for a mapped table. It is nil for any other.
	routed *RoutedDecoder

	names nameReader
}

// NewDecoder returns a Decoder with no input. Release it when done.
func (t *Table) NewDecoder() *Decoder {
	if d, ok := t.decoders.Get().(*Decoder); ok {
		return d
	}
	d := &Decoder{writeBuilder: newWriteBuilder(t), names: newNameReader(t.names)}
	d.namesColumns = true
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
	d.Validated = false
	d.Start(nil, time.Time{})
	d.table.decoders.Put(d)
}

// CheckSyntax returns the fault of text that is not JSON, or nil.
func (t *Table) CheckSyntax(text []byte) *WriteError { return t.router.CheckSyntax(text) }

// Start begins on text that was sent at the given time. The text must not change while its writes live.
func (d *Decoder) Start(text []byte, sentAt time.Time) {
	if d.routed != nil {
		d.routed.Incoming = d.Incoming
		d.routed.Validated = d.Validated
		d.routed.Start(text, sentAt)
		return
	}
	d.start(text, d.Validated)
	d.sentAt = sentAt
	d.incoming = d.Incoming
}

// Next decodes a write into w and memory. If memory is nil, the write lasts until the next call.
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
	text, err := d.next()
	if err != nil {
		return err
	}
	*w = Write{}
	if fault := d.readWrite(w, text); fault != nil {
		return fault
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

// readWrite fills in w, which is zero, from well-formed JSON. It returns the write's fault, or nil.
func (d *Decoder) readWrite(w *Write, text string) *WriteError {
	w.Text = text
	d.number = d.index
	d.begin()
	if text[0] == '{' {
		d.readMembers(w, text)
	} else {
		d.fault = notObjectFault(d.number, text)
	}
	d.end(w)
	return d.fault
}

// readMembers reads the members of an object into cells, and sets w.Op. It does not range
// over Members, because that scans and unquotes each name, and a nameReader mostly need not.
func (d *Decoder) readMembers(w *Write, object string) {
	d.names.openObject(0)
	for i := skipSeparators(object, len("{")); byteAt(object, i) == '"'; i = skipSeparators(object, i) {
		name, node, start := d.names.readName(0, object, i)
		i = skipValue(object, start)
		switch raw := object[start:i]; {
		case raw == "": // Only a forged record has a member without a value.
			d.refuse("", notAnObject, object)
		case node != None:
			d.readCell(node-1, raw) // Table.names numbers the columns from 1.
			d.names.closeMember(node)
		case Unquote(name) == opField:
			d.readOp(w, raw)
		default:
			d.refuseUnknown(Unquote(name))
		}
	}
}

// readCell decodes one column's JSON value, and adds it to the current write.
func (d *Decoder) readCell(column int, raw string) {
	c := &d.table.Open[column]
	if d.cellNumbers[column] != 0 {
		d.refuse(c.Name, "is given twice")
		return
	}
	if d.size > MaxWriteBytes {
		return // The write is refused already, and its other values could be as large.
	}
	value, err := d.decode(c, raw)
	d.addCell(column, value, raw, err)
}
