package table

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// opField is the member of a write that holds its operation.
	opField = "$op"
	// byteOrderMark is ignored at the start of a text.
	byteOrderMark = "\ufeff"
	// MaxWriteBytes bounds the values of one write, as decoded.
	MaxWriteBytes = 16 << 20
	// maxVersionLead keeps one bad clock from freezing a row.
	maxVersionLead = 24 * time.Hour
)

// A Decoder reads writes from JSON objects, arrays of them, or any sequence of the two.
// Its life is Table.NewDecoder, then Start and any number of Next for each text, and then Release.
// It is not safe for concurrent use.
type Decoder struct {
	// Incoming is set for writes that are not yet accepted. It refuses ambiguous values, which
	// are still read from a queued record, since that must go on meaning what it did.
	Incoming bool

	table *Table
	json  scanner
	// text and sentAt are what Start was given.
	text   string
	sentAt time.Time
	// index counts the writes before the current one.
	index int

	// fault is the first thing wrong with the current write. The rest of the write
	// is still read, so that decoding can go on with the next.
	fault *WriteError
	// size is the bytes of the current write's values.
	size int
	// cellNumbers holds, for each column, one more than its cell's index in memory, or 0 if the current write has none.
	cellNumbers []int
	// memory receives the current write. It is &own unless the caller gave another.
	memory *Memory
	own    Memory

	// nextColumn holds, for each column, the one that followed it last time. Its extra last entry is for the start of
	// an object. Senders mostly keep their fields in one order, so a comparison with this saves a map lookup.
	nextColumn []int
}

// NewDecoder returns a Decoder with no input. Release it when done.
func (t *Table) NewDecoder() *Decoder {
	if d, ok := t.decoders.Get().(*Decoder); ok {
		return d
	}
	return &Decoder{table: t, cellNumbers: make([]int, len(t.Open)), nextColumn: make([]int, len(t.Open)+1)}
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
func (t *Table) CheckSyntax(text []byte) *WriteError {
	d := t.NewDecoder()
	defer d.Release()
	d.Start(text, time.Time{})
	fault, _ := errors.AsType[*WriteError](d.Skip(math.MaxInt))
	return fault
}

// Start begins on text that was sent at the given time. The text must not change while its writes live.
func (d *Decoder) Start(text []byte, sentAt time.Time) {
	d.text = strings.TrimPrefix(view(text), byteOrderMark)
	d.sentAt = sentAt
	d.index = -1
	// A repeated name is the fault of one write, and not of the whole text, so readCell looks for those.
	d.json.start(d.text, allowDuplicates)
}

// Next decodes a write into w and memory. If that is nil, the write lasts until the next call.
// Next returns io.EOF after the last write, and otherwise only a *WriteError. Unless that
// is Malformed, w.Text is set and decoding can go on.
func (d *Decoder) Next(w *Write, memory *Memory) error {
	d.memory = memory
	if memory == nil {
		d.own.Reset()
		d.memory = &d.own
	}
	d.index++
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

// Size returns the bytes that the values of the last write take. A number such as 1e999 is
// written out, so this can be far more than the write's text.
func (d *Decoder) Size() int { return d.size }

// More reports whether another write begins. If not, Next returns io.EOF or finds the text malformed.
func (d *Decoder) More() bool {
	kind, err := d.advance()
	return err == nil && kind != 0
}

// Skip passes over so many writes without decoding them. It returns io.EOF or a Malformed *WriteError.
func (d *Decoder) Skip(writes int) error {
	for range writes {
		d.index++
		if _, err := d.advance(); err != nil {
			return err
		}
		if _, err := d.readWhole(); err != nil {
			return err
		}
	}
	return nil
}

// advance moves to the next write, into or out of an array of them, and returns its kind.
// The kind is 0 at the end of the text, and where that is malformed.
func (d *Decoder) advance() (jsontext.Kind, error) {
	for {
		kind := d.json.PeekKind()
		opensArray := kind == '[' && d.json.StackDepth() == 0
		if !opensArray && kind != ']' {
			return kind, nil
		}
		if _, err := d.json.ReadToken(); err != nil {
			return kind, d.malformed("", err)
		}
	}
}

// readWhole returns the next JSON value undecoded. Its error is io.EOF or a Malformed *WriteError.
func (d *Decoder) readWhole() (string, error) {
	raw, err := d.json.value()
	if errors.Is(err, io.EOF) {
		return "", io.EOF
	}
	if err != nil {
		return "", d.malformed("", err)
	}
	return raw, nil
}

// readNonObject reads and refuses whatever stands where a write should.
func (d *Decoder) readNonObject(w *Write) error {
	raw, err := d.readWhole()
	if err != nil {
		return err
	}
	w.Text = raw
	d.refuse("", "%.60s is not a JSON object", raw)
	return nil
}

// readWrite reads an object into w. It returns an error only for malformed text, and notes any other in d.fault.
func (d *Decoder) readWrite(w *Write) error {
	d.memory.reserve(len(d.table.Open))
	firstCell := len(d.memory.cells)
	err := d.readObject(w)
	w.Cells = d.memory.cells[firstCell:]
	if err == nil && d.fault == nil {
		d.finish(w)
	}
	for i := range w.Cells {
		d.cellNumbers[w.Cells[i].Column] = 0
	}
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
		} else {
			d.readOp(w, Unquote(name), raw)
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
	value, err := c.decode(raw)
	if c.epochUnit != 0 && d.Incoming && raw[0] == '"' {
		text := Unquote(raw)
		if ambiguous := CheckEpoch(text); ambiguous != nil {
			err = aboutValue(text, ambiguous)
		}
	}
	d.memory.add(column, value)
	d.cellNumbers[column] = len(d.memory.cells)
	d.size += len(value.S)

	switch {
	case d.size > MaxWriteBytes:
		d.refuse(c.Name, "the write takes more than %d MiB with its numbers written out", MaxWriteBytes>>20)
	case c.Generated && !c.IsKey:
		d.refuse(c.Name, "is generated by the database: leave it out")
	case err != nil:
		d.fail(c.Name, err.Error(), "does not fit the column's type, "+string(c.Type))
	case c.IsVersion && c.Type == Timestamp && value.N > d.sentAt.Add(maxVersionLead).UnixMicro():
		d.refuse(c.Name, "the version %s is more than a day ahead: check the sender's clock", raw)
	}
}

// readOp reads a member that is not a column. The only one allowed is the write's operation.
func (d *Decoder) readOp(w *Write, name, raw string) {
	if name != opField {
		d.refuse(name, "is not declared: correct the name, or add it to the table's definition")
		return
	}
	if w.Op != "" {
		d.refuse(name, "is given twice")
		return
	}
	i := slices.Index(d.table.Ops, Op(Unquote(raw)))
	if i < 0 {
		d.refuse(name, "%.60s is not one of the table's operations, %q", raw, d.table.Ops)
		return
	}
	w.Op = d.table.Ops[i]
}

// finish checks what depends on the write as a whole, and gives it its operation and key.
func (d *Decoder) finish(w *Write) {
	t := d.table
	if w.Op == "" {
		w.Op = t.Ops[0]
	}
	w.Key = d.buildKey()
	if len(w.Key) > MaxKeyBytes {
		d.refuse(t.Key[0], "the key is longer than %d bytes", MaxKeyBytes)
	}
	if t.VersionColumn != None {
		d.require(t.VersionColumn, "it is the table's version")
	}
	if !t.hasColumnVersions || w.Op == Delete {
		return
	}
	for i := range w.Cells {
		if guard := t.Open[w.Cells[i].Column].Guard; guard != None {
			d.require(guard, "it is the version of a column in this write")
		}
	}
}

// buildKey returns the current write's canonical key, which lives in d.memory.
func (d *Decoder) buildKey() string {
	start := len(d.memory.keys)
	for _, column := range d.table.KeyColumns {
		cell := d.require(column, "it is part of the key")
		if cell == nil {
			continue
		}
		c := &d.table.Open[column]
		cell.Value = c.asKey(cell.Value)
		d.memory.keys = c.appendKey(d.memory.keys, cell.Value)
	}
	return view(d.memory.keys[start:])
}

// require returns the current write's cell for a column. If that is missing or null, it notes a fault and returns nil.
func (d *Decoder) require(column int, why string) *Cell {
	if number := d.cellNumbers[column]; number != 0 {
		if cell := &d.memory.cells[number-1]; cell.State == Present {
			return cell
		}
	}
	reason := "needs a value, because " + why
	d.fail(d.table.Open[column].Name, reason, reason)
	return nil
}

var formatVerbs = regexp.MustCompile(`%[.0-9]*[a-z]`)

// refuse is fail with a formatted reason. The arguments may be the write's values, which
// must not be logged, so the cause is the format with "…" in their places.
func (d *Decoder) refuse(column, format string, args ...any) {
	if d.fault == nil {
		d.fail(column, fmt.Sprintf(format, args...), formatVerbs.ReplaceAllString(format, "…"))
	}
}

// fail notes a fault of the current write, unless it has one already.
// The column's name is copied, because it may point into the text and the error may outlive that.
func (d *Decoder) fail(column, reason, cause string) {
	if d.fault == nil {
		d.fault = &WriteError{Index: d.index, Column: strings.Clone(column), Reason: reason, Cause: cause}
	}
}

// malformed returns the fault of text that is not JSON.
func (d *Decoder) malformed(column string, err error) error {
	return &WriteError{
		Index:     d.index,
		Column:    strings.Clone(column),
		Reason:    "not valid JSON: " + syntaxReason(err),
		Cause:     "not valid JSON",
		Malformed: true,
	}
}
