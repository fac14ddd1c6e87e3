package table

import (
	"cmp"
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
	opField = "$op"
	// MaxWriteBytes bounds the values of one write, as decoded.
	MaxWriteBytes = 16 << 20
	// maxVersionLead keeps one bad clock from freezing a row.
	maxVersionLead = 24 * time.Hour
)

// A Decoder reads writes from JSON objects, arrays of them, or any sequence of the two.
type Decoder struct {
	// Incoming is set for writes that are not yet accepted. It refuses ambiguous values
	// that a queued record may hold, and must still mean what they did.
	Incoming bool

	table *Table
	json  scanner
	text  string
	now   time.Time
	index int
	// fault is the first thing wrong with the current write.
	fault *WriteError
	// size is the bytes of the current write's values.
	size int

	// places holds, for each column, one more than its index in cells if the current write has it.
	places []int
	// successors holds the column that followed each column last time, which is usually right again.
	successors []int
	// memory receives the current write. It is own unless the caller gave another.
	memory *Memory
	own    Memory
}

// NewDecoder returns a Decoder with no input. Release it when done.
func (t *Table) NewDecoder() *Decoder {
	if d, ok := t.decoders.Get().(*Decoder); ok {
		return d
	}
	return &Decoder{table: t, places: make([]int, len(t.Open)), successors: make([]int, len(t.Open)+1)}
}

// Release ends the life of the Decoder.
func (d *Decoder) Release() {
	d.own.Reset()
	d.memory, d.Incoming = nil, false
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
func (d *Decoder) Start(text []byte, now time.Time) {
	d.text, d.now, d.index = strings.TrimPrefix(view(text), "\ufeff"), now, -1
	d.json.start(d.text, allowDuplicates)
}

// Next decodes a write into w and memory. If that is nil, the write lasts until the next call.
// Next returns io.EOF after the last write, and otherwise only a *WriteError. Unless that
// is Malformed, w.Text is set and decoding can go on.
func (d *Decoder) Next(w *Write, memory *Memory) error {
	if d.memory = memory; memory == nil {
		d.memory = &d.own
		d.own.Reset()
	}
	d.index++
	kind, err := d.advance()
	if err != nil {
		return err
	}
	*w, d.fault, d.size = Write{}, nil, 0
	if kind != '{' {
		return d.refuseValue(w)
	}
	d.memory.reserve(len(d.table.Open))
	first := len(d.memory.cells)
	err = d.readObject(w)
	w.Cells = d.memory.cells[first:]
	if err == nil && d.fault == nil {
		d.finish(w)
	}
	for i := range w.Cells {
		d.places[w.Cells[i].Column] = 0
	}
	if err == nil && d.fault != nil {
		return d.fault
	}
	return err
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
		if _, err := d.json.value(); errors.Is(err, io.EOF) {
			return io.EOF
		} else if err != nil {
			return d.malformed("", err)
		}
	}
	return nil
}

// advance moves to the next write, into or out of an array of them, and returns its kind.
func (d *Decoder) advance() (jsontext.Kind, error) {
	kind := d.json.PeekKind()
	for ; kind == '[' && d.json.StackDepth() == 0 || kind == ']'; kind = d.json.PeekKind() {
		if _, err := d.json.ReadToken(); err != nil {
			return kind, d.malformed("", err)
		}
	}
	return kind, nil
}

// refuseValue reads something that stands where a write should, and is not an object.
func (d *Decoder) refuseValue(w *Write) (err error) {
	switch w.Text, err = d.json.value(); {
	case errors.Is(err, io.EOF):
		return io.EOF
	case err != nil:
		return d.malformed("", err)
	}
	d.refuse("", "%.60s is not a JSON object", w.Text)
	return d.fault
}

func (d *Decoder) readObject(w *Write) error {
	if _, err := d.json.ReadToken(); err != nil {
		return d.malformed("", err)
	}
	start, previous := d.json.InputOffset()-1, len(d.table.Open)
	for d.json.PeekKind() != '}' {
		name, err := d.json.value()
		if err != nil {
			return d.malformed("", err)
		}
		raw, err := d.json.value()
		if err != nil {
			return d.malformed(Unquote(name), err)
		}
		if column, ok := d.find(name, previous); ok {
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

// find returns the column that a JSON string names.
func (d *Decoder) find(name string, previous int) (column int, ok bool) {
	if column = d.successors[previous]; d.table.Open[column].jsonName == name {
		return column, true
	}
	column, ok = d.table.byName[Unquote(name)]
	d.successors[previous] = column
	return column, ok
}

func (d *Decoder) readCell(column int, raw string) {
	c := &d.table.Open[column]
	if d.places[column] != 0 {
		d.refuse(c.Name, "is given twice")
		return
	}
	if d.size > MaxWriteBytes {
		return // The write is refused already, and its other values could be as large.
	}
	value, err := c.decode(raw)
	if c.epochUnit != 0 && d.Incoming && raw[0] == '"' {
		text := Unquote(raw)
		err = cmp.Or(blame(text, CheckEpoch(text)), err)
	}
	d.memory.add(column, value)
	d.size += len(value.S)
	switch {
	case d.size > MaxWriteBytes:
		d.refuse(c.Name, "the write takes more than %d MiB with its numbers written out", MaxWriteBytes>>20)
	case c.Generated && !c.IsKey:
		d.refuse(c.Name, "is generated by the database: leave it out")
	case err != nil:
		d.fail(c.Name, err.Error(), "does not fit the column's type, "+string(c.Type))
	case c.IsVersion && c.Type == Timestamp && value.N > d.now.Add(maxVersionLead).UnixMicro():
		d.refuse(c.Name, "the version %s is more than a day ahead: check the sender's clock", raw)
	}
	d.places[column] = len(d.memory.cells)
}

func (d *Decoder) readOp(w *Write, name, raw string) {
	switch i := slices.Index(d.table.Ops, Op(Unquote(raw))); {
	case name != opField:
		d.refuse(name, "is not declared: correct the name, or add it to the table's definition")
	case w.Op != "":
		d.refuse(name, "is given twice")
	case i < 0:
		d.refuse(name, "%.60s is not one of the table's operations, %q", raw, d.table.Ops)
	default:
		w.Op = d.table.Ops[i]
	}
}

// finish checks what depends on the write as a whole, and gives it its key.
func (d *Decoder) finish(w *Write) {
	t := d.table
	if w.Op == "" {
		w.Op = t.Ops[0]
	}
	start := len(d.memory.keys)
	for _, column := range t.KeyColumns {
		if cell := d.require(column, "it is part of the key"); cell != nil {
			cell.Value = t.Open[column].asKey(cell.Value)
			d.memory.keys = t.Open[column].appendKey(d.memory.keys, cell.Value)
		}
	}
	if w.Key = view(d.memory.keys[start:]); len(w.Key) > MaxKeyBytes {
		d.refuse(t.Key[0], "the key is longer than %d bytes", MaxKeyBytes)
	}
	if t.VersionColumn != None {
		d.require(t.VersionColumn, "it is the table's version")
	}
	for i := 0; t.hasColumnVersions && w.Op != Delete && i < len(w.Cells); i++ {
		if guard := t.Open[w.Cells[i].Column].Guard; guard != None {
			d.require(guard, "it is the version of a column in this write")
		}
	}
}

func (d *Decoder) require(column int, why string) *Cell {
	if place := d.places[column]; place != 0 && d.memory.cells[place-1].State == Present {
		return &d.memory.cells[place-1]
	}
	reason := "needs a value, because " + why
	d.fail(d.table.Open[column].Name, reason, reason)
	return nil
}

var verbs = regexp.MustCompile(`%[.0-9]*[a-z]`)

// refuse notes a fault. Its arguments may be the write's values, so the cause leaves them out.
func (d *Decoder) refuse(column, format string, args ...any) {
	if d.fault == nil {
		d.fail(column, fmt.Sprintf(format, args...), verbs.ReplaceAllString(format, "…"))
	}
}

// fail notes the current write's first fault.
func (d *Decoder) fail(column, reason, cause string) {
	if d.fault == nil {
		d.fault = &WriteError{Index: d.index, Column: strings.Clone(column), Reason: reason, Cause: cause}
	}
}

func (d *Decoder) malformed(column string, err error) error {
	return &WriteError{Index: d.index, Column: strings.Clone(column), Reason: "not valid JSON: " + syntaxReason(err), Cause: "not valid JSON", Malformed: true}
}
