package httpapi

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/munnerz/goautoneg"

	"mergeq/httpapi/xlsx"
	"mergeq/input/sheet"
	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/table"
)

// An export reads a short page first, and later ones grow to maxExportPage rows while the rows are small.
const (
	firstExportPage = 100
	maxExportPage   = 5000
)

// An exportFormat can send a whole table as one answer.
type exportFormat struct {
	contentType []string
	newWriter   func(*call, *table.Table) rowWriter
}

// A rowWriter sends the rows of an answer that has begun. It must not keep a row after WriteRows returns,
// because the memory that was reserved for the page is then released.
type rowWriter interface {
	WriteRows([]table.Row) error
	// Close ends the answer. It is not called after a failure, so that an incomplete export cannot pass for a whole one.
	Close() error
}

var (
	csvFormat = &exportFormat{csvType, func(c *call, t *table.Table) rowWriter {
		appendLine := func(out []byte, row table.Row) []byte { return sheet.AppendRow(out, t, row) }
		return &lineWriter{call: c, header: sheet.AppendHeader(nil, t), appendLine: appendLine}
	}}
	ndjsonFormat = &exportFormat{ndjsonType, func(c *call, t *table.Table) rowWriter {
		appendLine := func(out []byte, row table.Row) []byte { return append(t.AppendRow(out, row), '\n') }
		return &lineWriter{call: c, appendLine: appendLine}
	}}
	xlsxFormat = &exportFormat{[]string{xlsx.MediaType}, func(c *call, t *table.Table) rowWriter {
		return xlsx.NewWriter(partWriter{c}, t)
	}}
)

// exportFormat returns the format that the parameter or else the Accept header asks for, or nil for a page of JSON.
func (c *call) exportFormat() *exportFormat {
	switch c.query.text("format") {
	case "":
		return c.negotiateFormat()
	case "json":
		return nil
	case "csv":
		return csvFormat
	case "ndjson":
		return ndjsonFormat
	case "xlsx":
		return xlsxFormat
	default:
		c.query.refuse("format must be json, csv, ndjson or xlsx")
		return nil
	}
}

func (c *call) negotiateFormat() *exportFormat {
	c.w.Header().Add("Vary", "Accept")
	switch goautoneg.Negotiate(c.r.Header.Get("Accept"), []string{"application/json", "text/csv", "application/x-ndjson", xlsx.MediaType}) {
	case "text/csv":
		return csvFormat
	case "application/x-ndjson":
		return ndjsonFormat
	case xlsx.MediaType:
		return xlsxFormat
	default:
		return nil
	}
}

// A pageReader returns the page that follows one whose Next is set.
type pageReader func() (inspect.Page, error)

// export answers with a page of rows, and with the pages that follow it. If page is the last, readNext may be nil.
func (c *call) export(format *exportFormat, page inspect.Page, readNext pageReader) error {
	if format == xlsxFormat {
		if err := c.api.workbooks.acquire(); err != nil {
			return err
		}
		defer c.api.workbooks.release()
		c.w.Header().Set("Content-Disposition", `attachment; filename="`+c.table+`.xlsx"`)
	}
	c.begin(http.StatusOK, format.contentType)
	if err := writePages(format.newWriter(c, page.Table), page, readNext); err != nil {
		if c.ctx.Err() == nil { // Otherwise the client has gone.
			c.api.Log.Warn("export broken off", "table", c.table, "error", err)
		}
		abort()
	}
	return nil
}

func writePages(w rowWriter, page inspect.Page, readNext pageReader) (err error) {
	for {
		if err := w.WriteRows(page.Rows); err != nil {
			return err
		}
		if page.Next == "" {
			return w.Close()
		}
		page, err = readNext()
		if err != nil {
			return err
		}
	}
}

// exportTable sends up to limit rows. It reads page by page, so a slow client holds no connection to the database.
func (c *call) exportTable(format *exportFormat, selection inspect.Selection, limit int64) error {
	if c.r.Method == http.MethodHead {
		c.omitContentLength()
		limit = 1
	}
	selection.Limit = int(min(limit, firstExportPage))
	scan := &tableScan{call: c, selection: selection, left: limit}
	page, err := scan.read()
	if err != nil {
		return err
	}
	scan.columns = page.Table.Columns
	return c.export(format, page, scan.readNext)
}

// A tableScan reads the pages of one export.
type tableScan struct {
	call *call
	// selection is that of the next page, and left is how many more rows are wanted.
	selection inspect.Selection
	left      int64
	// columns are those of the first page.
	columns []table.ColumnDefinition
}

// read returns the next page. It has no Next if no more rows are wanted.
func (s *tableScan) read() (inspect.Page, error) {
	c := s.call
	page, err := c.api.Service.Inspect.Rows(c.ctx, c.table, s.selection, &c.memory)
	if err != nil {
		return inspect.Page{}, err
	}
	s.left -= int64(len(page.Rows))
	if s.left == 0 {
		page.Next = ""
	}
	// Ask for at most twice as many rows as fitted in this page. The database sends all the rows
	// that it is asked for, so those that do not fit are read for nothing.
	s.selection.Limit = int(min(s.left, 2*int64(len(page.Rows)), maxExportPage))
	s.selection.Cursor = page.Next
	return page, nil
}

// readNext releases the page that was sent, and reads the next. It waits for memory for as long as
// the client stays connected, since an export that has begun cannot be refused.
func (s *tableScan) readNext() (inspect.Page, error) {
	c := s.call
	c.memory.Release()
	if err := c.api.authorize(c); err != nil { // An export can outlive its token.
		return inspect.Page{}, err
	}
	for {
		page, err := s.read()
		switch {
		case errors.Is(err, mempool.ErrExhausted):
			continue // The read has waited for the memory, so this loop does not spin.
		case err != nil:
			return inspect.Page{}, err
		case !reflect.DeepEqual(page.Table.Columns, s.columns):
			return inspect.Page{}, errors.New("the table's columns changed")
		default:
			return page, nil
		}
	}
}

// A lineWriter puts each row on a line of its own.
type lineWriter struct {
	call       *call
	appendLine func([]byte, table.Row) []byte
	// header goes out with the first page, and is then nil.
	header []byte
}

func (w *lineWriter) WriteRows(rows []table.Row) (err error) {
	out := w.header
	w.header = nil
	for _, row := range rows {
		out, err = w.call.sendIfFull(w.appendLine(growForRow(out, row), row))
		if err != nil {
			return err
		}
	}
	return w.call.sendPart(out)
}

func (*lineWriter) Close() error { return nil }
