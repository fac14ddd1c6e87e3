package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

const (
	opField = "$op"
	// maxVersionLead keeps one bad clock from freezing a row.
	maxVersionLead = 24 * time.Hour
)

// A Cell is one column of a write.
type Cell struct {
	Value
	Column int
}

// A Write is one checked JSON object. It shares memory with its Decoder and the decoded text.
type Write struct {
	Op Op
	// Key is the canonical key, or empty for a table without one.
	Key   string
	Cells []Cell
	// Text is the object as it was sent.
	Text string
}

// Value returns a column of the write, which may be absent.
func (w *Write) Value(column int) Value {
	for i := range w.Cells {
		if w.Cells[i].Column == column {
			return w.Cells[i].Value
		}
	}
	return Value{}
}

// A WriteError says why one write cannot be taken.
type WriteError struct {
	// Index counts the writes before this one.
	Index int
	// Column is empty if the fault is in the write as a whole.
	Column string
	Reason string
	// Malformed is set when the text is not JSON, so that nothing after it can be read.
	Malformed bool
}

func (e *WriteError) Error() string { return fmt.Sprintf("write %d: %s", e.Index+1, e.Detail()) }

// Detail is the error without the write's position.
func (e *WriteError) Detail() string {
	if e.Column == "" {
		return e.Reason
	}
	return fmt.Sprintf("column %.80q: %s", e.Column, e.Reason)
}

// A Decoder reads writes from JSON objects, arrays of them, or any sequence of the two.
type Decoder struct {
	table *Table
	json  scanner
	text  string
	now   time.Time
	index int
	// fault is the first thing wrong with the current write.
	fault *WriteError

	// places holds, for each column, one more than its index in cells if the current write has it.
	places []int
	// successors holds the column that followed each column last time, which is usually right again.
	successors []int
	cells      []Cell
	keys       []byte
}

// NewDecoder returns a Decoder with no input. Release it when done.
func (t *Table) NewDecoder() *Decoder {
	if d, ok := t.decoders.Get().(*Decoder); ok {
		return d
	}
	return &Decoder{table: t, places: make([]int, len(t.Open)), successors: make([]int, len(t.Open)+1)}
}

// Release ends the life of the Decoder and of every Write that it made.
func (d *Decoder) Release() {
	d.Recycle()
	d.Start(nil, time.Time{})
	d.table.decoders.Put(d)
}

// Recycle reuses the memory of the writes decoded so far, which must no longer be used.
func (d *Decoder) Recycle() {
	clear(d.cells)
	d.cells, d.keys = d.cells[:0], d.keys[:0]
}

// Start begins on text that was sent at the given time. The text must not change while its writes live.
func (d *Decoder) Start(text []byte, now time.Time) {
	d.text, d.now, d.index = strings.TrimPrefix(view(text), "\ufeff"), now, -1
	d.json.start(d.text, allowDuplicates)
}

// Next decodes a write into w. It returns io.EOF after the last, and otherwise only a
// *WriteError. Unless that is Malformed, w.Text is set and decoding can go on.
func (d *Decoder) Next(w *Write) error {
	d.index++
	kind := d.json.PeekKind()
	for ; kind == '[' && d.json.StackDepth() == 0 || kind == ']'; kind = d.json.PeekKind() {
		if _, err := d.json.ReadToken(); err != nil {
			return d.malformed("", err)
		}
	}
	*w, d.fault = Write{}, nil
	if kind != '{' {
		return d.skip(w)
	}
	first := len(d.cells)
	err := d.readObject(w)
	w.Cells = d.cells[first:]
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

func (d *Decoder) skip(w *Write) (err error) {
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
		name = Unquote(name)
		raw, err := d.json.value()
		if err != nil {
			return d.malformed(name, err)
		}
		if column, ok := d.find(name, previous); ok {
			d.readCell(column, raw)
			previous = column
		} else {
			d.readOp(w, name, raw)
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return d.malformed("", err)
	}
	w.Text = d.text[start:d.json.InputOffset()]
	return nil
}

func (d *Decoder) find(name string, previous int) (column int, ok bool) {
	if column = d.successors[previous]; d.table.Open[column].Name == name {
		return column, true
	}
	column, ok = d.table.byName[name]
	d.successors[previous] = column
	return column, ok
}

func (d *Decoder) readCell(column int, raw string) {
	c := &d.table.Open[column]
	value, err := c.decode(raw)
	switch {
	case d.places[column] != 0:
		d.refuse(c.Name, "is given twice")
	case c.Generated && !c.IsKey:
		d.refuse(c.Name, "is generated by the database: leave it out")
	case err != nil:
		d.refuse(c.Name, "%v", err)
	case c.IsVersion && c.Type == Timestamp && value.N > d.now.Add(maxVersionLead).UnixMicro():
		d.refuse(c.Name, "the version %s is more than a day ahead: check the sender's clock", raw)
	default:
		d.cells = append(d.cells, Cell{value, column})
		d.places[column] = len(d.cells)
	}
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
	start := len(d.keys)
	for _, column := range t.KeyColumns {
		if cell := d.require(column, "it is part of the key"); cell != nil {
			cell.Value = t.Open[column].asKey(cell.Value)
			d.keys = t.Open[column].appendKey(d.keys, cell.Value)
		}
	}
	if w.Key = view(d.keys[start:]); len(w.Key) > MaxKeyBytes {
		d.refuse(t.Key[0], "the key is longer than %d bytes", MaxKeyBytes)
	}
	if t.VersionColumn != None {
		d.require(t.VersionColumn, "it is the table's version")
	}
	for i := 0; t.guarded && w.Op != Delete && i < len(w.Cells); i++ {
		if guard := t.Open[w.Cells[i].Column].Guard; guard != None {
			d.require(guard, "it is the version of a column in this write")
		}
	}
}

func (d *Decoder) require(column int, why string) *Cell {
	if place := d.places[column]; place != 0 && d.cells[place-1].State == Present {
		return &d.cells[place-1]
	}
	d.refuse(d.table.Open[column].Name, "needs a value, because %s", why)
	return nil
}

func (d *Decoder) refuse(column, format string, args ...any) {
	if d.fault == nil {
		d.fault = &WriteError{Index: d.index, Column: strings.Clone(column), Reason: fmt.Sprintf(format, args...)}
	}
}

func (d *Decoder) malformed(column string, err error) error {
	return &WriteError{Index: d.index, Column: strings.Clone(column), Reason: "not valid JSON: " + syntaxReason(err), Malformed: true}
}
