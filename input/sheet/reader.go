// Package sheet reads CSV as people save it, and writes CSV that is safe to open in a spreadsheet.
//
// A Reader turns CSV into NDJSON writes, so that all later code handles only JSON. It first finds the header and
// the separator, below any title (header.go). Reader.readRow then has the steps for each row: split it into cells
// (split.go), empty those that mark a missing value (missing.go), convert the rest with package spelling, and
// refuse a row of totals (totals.go). What could be read in two ways is refused, with its line.
// For a stream that rejects its invalid writes, a bad row becomes such a write instead (invalid.go).
//
// writer.go has the export, which a Reader reads back to the same values.
package sheet

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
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
	// OtherFields keeps a cell whose heading names no column, as a field of text. Otherwise such a heading is refused.
	OtherFields bool
	// KeepBadRows turns a row that cannot be converted into a write that is invalid. Otherwise such a row is refused.
	// A file that cannot be split into rows, or that has two readings, is refused either way.
	KeepBadRows bool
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
	lines      *lineReader

	// readHeader sets these. Until it has, header.columns is nil.
	header   header
	splitter rowSplitter
	missing  missingValues
	speller  spelling.Speller
	totals   runningTotals

	// out holds what has been converted and not yet read.
	out bytes.Buffer
	// lineBreaks counts all the line breaks that have been put in out.
	lineBreaks int
	// err is what Read returns once out is empty.
	err error
}

// NewReader reads UTF-8 text, as spelling.Text gives it, for a table whose types are resolved.
func NewReader(text io.Reader, d *table.Definition, options Options) *Reader {
	return &Reader{definition: d, options: options, lines: newLineReader(text)}
}

// Read gives every write before a bad row, and then an *Error.
func (r *Reader) Read(p []byte) (int, error) {
	for r.out.Len() == 0 && r.err == nil {
		if r.header.columns == nil {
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
	h, err := findHeader(r.lines, r.definition, &r.options)
	if err != nil {
		return &Error{Line: h.line, Err: err}
	}
	r.header = h
	r.splitter = rowSplitter{separator: h.separator, lines: r.lines}
	r.missing = missingValues{nullMark: r.options.Null, tabSeparated: h.separator == '\t'}
	// Where the comma is the decimal mark, spreadsheets separate cells with something else.
	r.speller = spelling.Speller{Options: r.options.Options, PointUsual: h.separator == ','}
	r.totals = runningTotals{sums: make([]float64, len(h.columns))}
	return nil
}

// readRow converts the next row, and adds its write to r.out. An empty row makes none. The error is io.EOF or an *Error.
func (r *Reader) readRow() error {
	text, err := r.lines.next()
	if isEOF(err) {
		return io.EOF
	}
	line := r.lines.number
	if err != nil {
		return &Error{Line: line, Err: err}
	}
	if line == r.header.line+1 && r.header.separator == '|' && horizontalRule.MatchString(text) {
		return &Error{Line: line, Err: errHorizontalRule}
	}

	cells, err := r.splitter.split(text)
	if err != nil {
		return &Error{Line: line, Err: err}
	}
	if err := r.missing.clear(r.header.columns, cells); err != nil {
		return &Error{Line: line, Err: err}
	}
	r.padToLine(line)
	if firstFilled(cells).text == "" {
		return nil
	}

	if err := r.checkShape(cells); err != nil {
		return r.keepBadRow(&Error{Line: line, Err: err})
	}
	write, bad := r.appendWrite(r.out.AvailableBuffer(), cells)
	if bad != nil {
		bad.Line = line
		return bad
	}
	if err := r.speller.Contradiction(); err != nil {
		return &Error{Line: line, Err: err}
	}
	if err := r.totals.add(r.header.columns, cells); err != nil {
		return r.keepBadRow(&Error{Line: line, Err: err})
	}
	r.out.Write(write)
	return nil
}

// horizontalRule matches the line that Markdown and psql draw under a header with pipes.
var horizontalRule = regexp.MustCompile(`^[-|+: ]*---[-|+:\s]*$`)

var errHorizontalRule = spelling.Refuse(
	"the row is a rule of dashes, as in a table drawn for reading: delete it, or export the table as CSV")

// padToLine adds line breaks to the output until it stands on a line.
func (r *Reader) padToLine(line int) {
	for r.lineBreaks < line-1 {
		r.out.WriteByte('\n')
		r.lineBreaks++
	}
}

// checkShape refuses a row with too few cells, or with a value under no heading. It comes before any cell is
// converted, because the cells of such a row may be under the wrong headings, and say nothing of the file's spelling.
func (r *Reader) checkShape(cells []cell) error {
	columns := r.header.columns
	if len(cells) < len(columns) {
		return spelling.Refuse("the row that begins %.40q ends after %d of the header's %d cells", cells[0].text, len(cells), len(columns))
	}
	for i, c := range cells {
		switch {
		case c.text == "":
		case i >= len(columns) || columns[i] == nil:
			return spelling.Refuse("cell %d, %.40q, has no heading: give it one, or put quotes around a value that holds %q",
				i+1, c.text, r.header.separator)
		case columns[i] == indexColumn: // A row number would have been emptied by now.
			return spelling.Refuse("cell %d, %.40q, has no heading and is not a row number: "+
				"give it a heading, or save the file without its index", i+1, c.text)
		}
	}
	return nil
}

// appendWrite appends a row that has the header's shape as a JSON object, and leaves each cell in its plain form. An *Error lacks its Line.
func (r *Reader) appendWrite(out []byte, cells []cell) ([]byte, *Error) {
	out = append(out, '{')
	for i := range cells {
		c := &cells[i]
		if c.text == "" {
			continue
		}
		column := r.header.columns[i]
		if column == ignoredColumn {
			continue
		}
		longer, err := r.appendField(out, column, c)
		switch {
		case err == nil:
			out = longer
		case r.keepsBadCell(err):
			out = table.AppendBadCell(out, column, c.text, err.Error())
			if column.Type.IsNumber() {
				r.totals.incomplete = true
			}
		default:
			return nil, &Error{Column: column.Name, Err: err}
		}
		out = append(out, ',')
	}
	out = bytes.TrimSuffix(out, []byte(","))
	return append(out, '}'), nil
}

// appendField appends a cell as a member of an object, and leaves the cell in its plain form if it has one.
func (r *Reader) appendField(out []byte, column *table.ColumnDefinition, c *cell) ([]byte, error) {
	plain, err := r.speller.Value(column, unescapeFormula(c.text))
	if err != nil {
		return nil, err
	}
	c.text = plain
	out = append(table.AppendString(out, column.Name), ':')
	return r.appendValue(out, column, plain)
}

// appendValue appends a cell as JSON. Outside a json column that is always a string, which package table reads as any type.
func (r *Reader) appendValue(out []byte, column *table.ColumnDefinition, text string) ([]byte, error) {
	if column == opColumn {
		return table.AppendString(out, snakeCase(text)), nil
	}
	if column.Type != table.JSON {
		return table.AppendString(out, text), nil
	}
	if element := r.options.Arrays[column.Name]; element != "" && strings.HasPrefix(text, "{") {
		return spelling.AppendArray(out, text, element)
	}
	if !jsontext.Value(text).IsValid() {
		return nil, spelling.Refuse("%.60q is not JSON, in which text needs quotes of its own", text)
	}
	return append(out, table.OneLine(text)...), nil
}
