// Package xlsx writes a table's rows as an Excel workbook. Unlike CSV, that gives each cell a type,
// so that Excel does not turn the text "007" into 7, or round a 64-bit integer.
//
// The workbook is streamed: a Writer holds its compressor and a small buffer, however many rows
// pass through it. That is why it is built on archive/zip and not on excelize, whose stream writer sends nothing
// until the workbook is whole, and meanwhile keeps all past 16 MB in a temporary file. That file would hold users'
// rows where no purge finds them, and would outlive a crash.
//
// Nothing is dropped at Excel's limits. Rows that do not fit in a sheet go on in another, text that does not fit in a
// cell goes on after the last column, and a value that Excel would change is written as text.
//
// This file has the sheets and rows, cell.go the values, and parts.go the workbook's other files.
package xlsx

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"mergeq/table"
)

// MediaType is the Content-Type of a workbook.
const MediaType = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

// Excel's limits on a sheet.
const (
	maxRows    = 1 << 20
	maxColumns = 1 << 14
)

// fullSheetBytes ends a sheet of large rows well before 4 GiB, past which its file would need the ZIP64 format.
const fullSheetBytes = 1 << 30

var errRowTooLarge = errors.New("a row is too large for Excel: export it as CSV or NDJSON")

// A Writer writes one workbook. After an error it must not be used, and what it wrote is not a valid file.
type Writer struct {
	archive *zip.Writer
	columns []table.Column
	// sheets counts the sheets so far, and sheet is the one being written.
	sheets int
	sheet  *sheet
}

// NewWriter returns a Writer of a table's declared columns. It writes nothing yet.
func NewWriter(w io.Writer, t *table.Table) *Writer {
	return &Writer{archive: zip.NewWriter(w), columns: t.Open[:len(t.Declared())]}
}

// WriteRows adds some rows.
func (w *Writer) WriteRows(rows []table.Row) error {
	for _, row := range rows {
		if w.sheet == nil || w.sheet.isFull() {
			if err := w.beginSheet(); err != nil {
				return err
			}
		}
		if err := w.writeRow(row); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the workbook. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.sheet == nil {
		if err := w.beginSheet(); err != nil {
			return err
		}
	}
	if err := w.sheet.end(); err != nil {
		return err
	}
	for _, part := range parts {
		file, err := w.create(part.Name())
		if err != nil {
			return err
		}
		if err := part.Execute(file, newOutline(w.sheets)); err != nil {
			return err
		}
	}
	return w.archive.Close()
}

func (w *Writer) create(name string) (io.Writer, error) {
	return w.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
}

// beginSheet ends the sheet before, if any, and begins one with the columns' names, which stay in view.
func (w *Writer) beginSheet() error {
	if w.sheet != nil {
		if err := w.sheet.end(); err != nil {
			return err
		}
	}
	w.sheets++
	file, err := w.create(fmt.Sprintf("xl/worksheets/sheet%d.xml", w.sheets))
	if err != nil {
		return err
	}
	s := &sheet{out: bufio.NewWriter(file)}
	w.sheet = s

	s.print(sheetStart, "<cols>")
	for i, column := range w.columns {
		s.print(fmt.Sprintf(`<col min="%d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width(&column)))
	}
	s.print("</cols><sheetData>")
	s.beginRow()
	for i, column := range w.columns {
		s.writeCell(i, cell{kind: textCell, style: headingStyle, value: column.Name})
	}
	return s.endRow()
}

// width returns a column's width in characters. Excel shows a number or a time that does not fit as ####.
func width(column *table.Column) int {
	const padding = 2
	values := 20
	if column.Type == table.Timestamp {
		values = len("2006-01-02 15:04:05.000 UTC")
	}
	return max(values, len(column.Name)) + padding
}

// writeRow highlights a cell whose text is too long for it. The rest of that text follows
// the last column, in as many cells as it takes, after one that names the column.
func (w *Writer) writeRow(row table.Row) error {
	var overflow []cell
	w.sheet.beginRow()
	for i := range w.columns {
		column := &w.columns[i]
		if row[i].State != table.Present && row[i].State != table.Foreign {
			continue
		}
		c := newCell(&column.Field, row[i])
		if len(c.value) > maxCellLength {
			c, overflow = cutLongText(c, column.Name, overflow)
		}
		w.sheet.writeCell(i, c)
	}
	if len(w.columns)+len(overflow) > maxColumns {
		return errRowTooLarge
	}
	for i, c := range overflow {
		w.sheet.writeCell(len(w.columns)+i, c)
	}
	return w.sheet.endRow()
}

// cutLongText returns as much of a cell as Excel holds, and appends any more to overflow.
func cutLongText(c cell, column string, overflow []cell) (cell, []cell) {
	pieces := splitText(c.value)
	if len(pieces) == 1 {
		return c, overflow
	}
	overflow = append(overflow, cell{kind: textCell, style: headingStyle, value: column + ", continued:"})
	for _, piece := range pieces[1:] {
		overflow = append(overflow, text(piece))
	}
	return cell{kind: textCell, style: continuedStyle, value: pieces[0]}, overflow
}

// A sheet is the XML of one worksheet, as it is being written.
type sheet struct {
	out  *bufio.Writer
	rows int
	size int
	// err is the first failure of out.
	err error
}

func (s *sheet) isFull() bool { return s.rows == maxRows || s.size >= fullSheetBytes }

func (s *sheet) print(texts ...string) {
	for _, text := range texts {
		s.size += len(text)
		_, s.err = s.out.WriteString(text) // After a failure, out repeats it.
	}
}

func (s *sheet) beginRow() {
	s.rows++
	s.print(`<row r="`, strconv.Itoa(s.rows), `">`)
}

// writeCell writes a cell of the current row. Columns count from 0, and must come in order.
func (s *sheet) writeCell(column int, c cell) {
	s.print(`<c r="`, columnLetters(column), strconv.Itoa(s.rows), `" s="`, strconv.Itoa(int(c.style)), `" t="`, string(c.kind), `">`)
	if c.kind == textCell {
		s.print(`<is><t xml:space="preserve">`, escape(c.value), "</t></is></c>")
	} else {
		s.print("<v>", c.value, "</v></c>")
	}
}

func (s *sheet) endRow() error {
	s.print("</row>")
	return s.err
}

func (s *sheet) end() error {
	s.print("</sheetData></worksheet>")
	return s.out.Flush()
}

// columnLetters returns A for 0, Z for 25, AA for 26, and so on.
func columnLetters(column int) string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	last := column % len(letters)
	if column < len(letters) {
		return letters[last : last+1]
	}
	return columnLetters(column/len(letters)-1) + letters[last:last+1]
}
