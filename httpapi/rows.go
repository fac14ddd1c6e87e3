package httpapi

import (
	"errors"
	"math"
	"net/http"
	"reflect"
	"slices"

	"github.com/munnerz/goautoneg"

	"mergeq/input/sheet"
	"mergeq/service/catalog"
	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/table"
)

// The number of rows or rejects in a page of JSON.
const (
	defaultPage = 100
	maxPage     = 10_000
)

// An export reads a short page first, and later ones grow to maxExportPage rows while the rows are small.
const (
	firstExportPage = 100
	maxExportPage   = 5000
)

// listRows answers with one row, a page of rows, or an export of all that have a prefix of the key.
func (a *API) listRows(c *call) error {
	format := c.exportFormat()
	selection := inspect.Selection{Key: c.query.key(), Columns: c.query.columns(), Cursor: c.query.text("cursor")}
	pending := c.query.flag("pending")
	var limit int64
	if format == nil {
		limit = c.query.number("limit", defaultPage, 1, maxPage)
	} else {
		limit = c.query.number("limit", math.MaxInt64, 1, math.MaxInt64)
	}
	if pending && selection.Key == nil {
		c.query.refuse("pending=true needs a key; /merged shows what a whole range adds up to")
	}
	if c.query.err != nil {
		return c.query.err
	}

	switch {
	case pending:
		page, err := a.Service.Inspect.Pending(c.ctx, c.table, selection.Key, &c.memory)
		if err != nil {
			return err
		}
		return c.sendRows(page, selection.Columns, format)
	case format != nil:
		return a.exportTable(c, format, selection, limit)
	default:
		selection.Limit = int(limit)
		page, err := a.Service.Inspect.Rows(c.ctx, c.table, selection, &c.memory)
		if err != nil {
			return err
		}
		c.sendJSONPage(page)
		return nil
	}
}

// mergeRange answers with the rows that a range of records alone merges into.
func (a *API) mergeRange(c *call) error {
	records := c.query.recordRange()
	columns := c.query.columns()
	format := c.exportFormat()
	t, err := c.activeTable()
	if err != nil {
		return err
	}
	if err := a.mergedReads.acquire(); err != nil {
		return err
	}
	defer a.mergedReads.release()
	page, err := a.Service.Inspect.Merged(c.ctx, t, records, &c.memory)
	if err != nil {
		return err
	}
	return c.sendRows(page, columns, format)
}

// activeTable returns the call's table, if a shared stream feeds it or its own stream is active.
func (c *call) activeTable() (*catalog.Table, error) {
	if c.query.err != nil {
		return nil, c.query.err
	}
	stream, err := c.activeStream()
	if err == nil && stream.Own() != nil {
		return stream.Tables[0], nil
	}
	return c.api.Service.Catalog.GetTable(c.ctx, c.table)
}

// sendRows answers with some columns of one page, in an export's format or else as JSON.
func (c *call) sendRows(page inspect.Page, columns []string, format *exportFormat) error {
	page, err := page.Project(columns)
	if err != nil {
		return err
	}
	if format == nil {
		c.sendJSONPage(page)
		return nil
	}
	_ = c.beginExport(format, page.Table).send(page.Rows) // It fails only if the client has gone.
	return nil
}

// sendJSONPage sends a client.RowPage in parts, so that its text is never held whole beside the rows.
func (c *call) sendJSONPage(page inspect.Page) {
	c.begin(http.StatusOK, jsonType)
	out := []byte(`{"rows":[`)
	for i, row := range page.Rows {
		if i > 0 {
			out = append(out, ',')
		}
		out = page.Table.AppendRow(growForRow(out, row), row)
		var err error
		out, err = c.sendIfFull(out)
		if err != nil {
			abort() // The client has gone, or was cut off.
		}
	}
	out = append(out, `],"next":`...)
	if page.Next == "" {
		out = append(out, "null"...)
	} else {
		out = table.AppendString(out, page.Next)
	}
	_ = c.sendPart(append(out, "}\n"...)) // It fails only if the client has gone.
}

// growForRow makes room for a row's values at once. Growing for each would copy a large row many times.
func growForRow(out []byte, row table.Row) []byte {
	const nameAndQuotes = 80
	size := 0
	for i := range row {
		size += len(row[i].S) + nameAndQuotes
	}
	return slices.Grow(out, size)
}

// An exportFormat puts each row on a line of its own, so that a whole table can be sent as one answer.
type exportFormat struct {
	contentType  []string
	appendHeader func([]byte, *table.Table) []byte
	appendRow    func([]byte, *table.Table, table.Row) []byte
}

var (
	csvFormat = &exportFormat{
		contentType:  csvType,
		appendHeader: sheet.AppendHeader,
		appendRow:    sheet.AppendRow,
	}
	ndjsonFormat = &exportFormat{
		contentType:  ndjsonType,
		appendHeader: func(out []byte, _ *table.Table) []byte { return out },
		appendRow:    func(out []byte, t *table.Table, row table.Row) []byte { return append(t.AppendRow(out, row), '\n') },
	}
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
	default:
		c.query.refuse("format must be json, csv or ndjson")
		return nil
	}
}

func (c *call) negotiateFormat() *exportFormat {
	c.w.Header().Add("Vary", "Accept")
	switch goautoneg.Negotiate(c.r.Header.Get("Accept"), []string{"application/json", "text/csv", "application/x-ndjson"}) {
	case "text/csv":
		return csvFormat
	case "application/x-ndjson":
		return ndjsonFormat
	default:
		return nil
	}
}

// exportTable sends up to limit rows. It reads page by page, so a slow client holds no connection to the database.
func (a *API) exportTable(c *call, format *exportFormat, selection inspect.Selection, limit int64) error {
	if c.r.Method == http.MethodHead {
		c.omitContentLength()
		limit = 1
	}
	selection.Limit = int(min(limit, firstExportPage))
	page, err := a.Service.Inspect.Rows(c.ctx, c.table, selection, &c.memory)
	if err != nil {
		return err
	}
	export := c.beginExport(format, page.Table)
	for {
		if err := export.send(page.Rows); err != nil {
			abort() // The client has gone, or was cut off.
		}
		limit -= int64(len(page.Rows))
		if page.Next == "" || limit == 0 {
			return nil
		}
		// The database sends all the rows that it is asked for, even those that no longer fit in the page.
		selection.Limit = int(min(limit, 2*int64(len(page.Rows)), maxExportPage))
		selection.Cursor = page.Next
		page, err = export.readPage(selection)
		if err != nil {
			a.Log.Warn("export broken off", "table", c.table, "error", err)
			abort()
		}
	}
}

// An export is an answer in an exportFormat that has begun.
type export struct {
	call   *call
	format *exportFormat
	table  *table.Table
	// header goes out with the first page, and is then nil.
	header []byte
}

func (c *call) beginExport(format *exportFormat, t *table.Table) *export {
	c.begin(http.StatusOK, format.contentType)
	return &export{call: c, format: format, table: t, header: format.appendHeader(nil, t)}
}

// send sends the rows of a page. It keeps no buffer, since that is covered only by the reservation of the page.
func (e *export) send(rows []table.Row) error {
	out := e.header
	e.header = nil
	for _, row := range rows {
		out = e.format.appendRow(growForRow(out, row), e.table, row)
		var err error
		out, err = e.call.sendIfFull(out)
		if err != nil {
			return err
		}
	}
	return e.call.sendPart(out)
}

// readPage reads a page in place of the one that was sent. It waits for memory for as long as
// the client does, since an export that has begun cannot be refused.
func (e *export) readPage(selection inspect.Selection) (inspect.Page, error) {
	c := e.call
	c.memory.Release()
	if err := c.api.authorize(c); err != nil { // An export can outlive its token.
		return inspect.Page{}, err
	}
	for {
		page, err := c.api.Service.Inspect.Rows(c.ctx, c.table, selection, &c.memory)
		switch {
		case errors.Is(err, mempool.ErrExhausted):
			continue // Rows has waited for the memory, so this loop does not spin.
		case err != nil:
			return inspect.Page{}, err
		case !reflect.DeepEqual(page.Table.Columns, e.table.Columns):
			return inspect.Page{}, errors.New("the table's columns changed")
		default:
			return page, nil
		}
	}
}
