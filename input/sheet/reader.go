// Package sheet reads CSV as people save it, and writes CSV that is safe to open in a spreadsheet.
package sheet

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/input/spelling"
	"mergeq/table"
)

// Options say how to read a file.
type Options struct {
	spelling.Options
	// Ignore lists the headings of columns to pass over.
	Ignore []string
	// Null is the file's own mark for a missing value, in place of \N. Such a cell is read as an empty one.
	Null string
	// Arrays holds the type of the items of each json column that is an array in the database.
	Arrays map[string]table.Type
}

// An Error says why the row that begins on a line cannot be read.
type Error struct {
	Line int
	// Column is empty if the fault is in the row as a whole.
	Column string
	Err    error
}

func (e *Error) Unwrap() error { return e.Err }
func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Detail()) }

// Detail is the error without its line.
func (e *Error) Detail() string { return e.WriteError().Detail() }

// WriteError describes the fault as that of the write which the row would have become.
func (e *Error) WriteError() *table.WriteError {
	return &table.WriteError{Column: e.Column, Reason: e.Err.Error(), Cause: spelling.Cause(e.Err)}
}

// A Reader turns CSV into NDJSON writes, in constant memory. Each write is on the line where its
// row began, so whatever is later found wrong with it can name that line.
type Reader struct {
	definition *table.Definition
	options    Options

	headerLine int
	lines      *scanner
	rows       splitter
	columns    []*table.ColumnDefinition
	speller    spelling.Speller
	blanker    blanker
	totals     totals

	// out holds what is converted and not yet read. It ends on the line after the first breaks.
	out    bytes.Buffer
	breaks int
	err    error
}

// NewReader reads UTF-8 text, as spelling.Text gives it, for a table whose types are resolved.
func NewReader(text io.Reader, d *table.Definition, options Options) *Reader {
	return &Reader{definition: d, options: options, lines: newScanner(text)}
}

// Read gives every write before a bad row, and then an *Error.
func (r *Reader) Read(p []byte) (int, error) {
	for r.out.Len() == 0 && r.err == nil {
		if r.columns == nil {
			r.err = r.readHeader()
		} else {
			r.err = r.readRow()
		}
	}
	if r.out.Len() == 0 {
		return 0, r.err
	}
	return r.out.Read(p)
}

func (r *Reader) readHeader() error {
	h, err := readHeader(r.lines, r.definition, r.options.Ignore)
	if err != nil {
		return &Error{Line: h.line, Err: err}
	}
	r.columns, r.rows = h.columns, splitter{separator: h.separator, more: r.lines.next}
	r.blanker = blanker{mark: r.options.Null, tabbed: h.separator == '\t'}
	r.headerLine = h.line
	r.totals.sums = make([]float64, len(h.columns))
	// Where the comma is the decimal mark, spreadsheets separate cells with something else.
	r.speller = spelling.Speller{Options: r.options.Options, PointUsual: h.separator == ','}
	return nil
}

func (r *Reader) readRow() error {
	text, err := r.lines.next()
	if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		return err
	}
	line := r.lines.line
	if line == r.headerLine+1 && r.rows.separator == '|' && rule.MatchString(text) {
		err = errRule
	}
	var cells []cell
	if err == nil {
		cells, err = r.rows.split(text)
	}
	if err == nil {
		err = r.blanker.blank(r.columns, cells)
	}
	if err != nil {
		return &Error{Line: line, Err: err}
	}
	for ; r.breaks < line-1; r.breaks++ {
		r.out.WriteByte('\n')
	}
	if !slices.ContainsFunc(cells, func(c cell) bool { return c.text != "" }) {
		return nil
	}
	if fault := r.convert(cells); fault != nil {
		fault.Line = line
		return fault
	}
	return nil
}

func (r *Reader) convert(cells []cell) *Error {
	if len(cells) < len(r.columns) {
		return &Error{Err: spelling.Refuse("the row that begins %.40q ends after %d of the header's %d cells", cells[0].text, len(cells), len(r.columns))}
	}
	write := append(r.out.AvailableBuffer(), '{')
	for i := range cells {
		var fault *Error
		if write, fault = r.appendMember(write, i, &cells[i]); fault != nil {
			return fault
		}
	}
	if err := cmp.Or(r.speller.Contradiction(), r.totals.add(r.columns, cells)); err != nil {
		return &Error{Err: err}
	}
	r.out.Write(append(bytes.TrimSuffix(write, []byte(",")), '}'))
	return nil
}

// appendMember respells the cell at an index, and appends it to a write with a comma after it.
func (r *Reader) appendMember(write []byte, i int, c *cell) ([]byte, *Error) {
	switch {
	case c.text == "", i < len(r.columns) && r.columns[i] == ignored:
		return write, nil
	case i >= len(r.columns) || r.columns[i] == nil:
		return nil, &Error{Err: spelling.Refuse("cell %d, %.40q, has no heading: give it one, or put quotes around a value that holds %q", i+1, c.text, r.rows.separator)}
	case r.columns[i] == indexColumn:
		return nil, &Error{Err: spelling.Refuse("cell %d, %.40q, has no heading and is not a row number: give it a heading, or save the file without its index", i+1, c.text)}
	}
	column := r.columns[i]
	var err error
	if c.text, err = r.speller.Value(column, unguard(c.text)); err == nil {
		write, err = r.appendValue(append(table.AppendString(write, column.Name), ':'), column, c.text)
	}
	if err != nil {
		return nil, &Error{Column: column.Name, Err: err}
	}
	return append(write, ','), nil
}

func (r *Reader) appendValue(out []byte, column *table.ColumnDefinition, text string) ([]byte, error) {
	switch {
	case column == opColumn:
		return table.AppendString(out, loosen(text)), nil
	case column.Type != table.JSON:
		return table.AppendString(out, text), nil
	case r.options.Arrays[column.Name] != "" && strings.HasPrefix(text, "{"):
		return spelling.AppendArray(out, text, r.options.Arrays[column.Name])
	case !jsontext.Value(text).IsValid():
		return nil, spelling.Refuse("%.60q is not JSON, in which text needs quotes of its own", text)
	}
	return append(out, table.OneLine(text)...), nil
}
