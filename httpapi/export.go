package httpapi

import (
	"errors"
	"net/http"
	"slices"

	"github.com/munnerz/goautoneg"

	"mergeq/input/sheet"
	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/table"
)

// An export's first page is short, and later ones grow to exportPage rows while the rows are small.
const (
	firstExportPage = 100
	exportPage      = 5000
)

// An exportFormat spells rows a line each, so that a whole table can be streamed.
type exportFormat struct {
	contentType string
	header      func([]byte, *table.Table) []byte
	row         func([]byte, *table.Table, table.Row) []byte
}

var (
	exportFormats = map[string]*exportFormat{
		"json": nil,
		"csv":  {"text/csv; charset=utf-8", sheet.AppendHeader, sheet.AppendRow},
		"ndjson": {
			"application/x-ndjson",
			func(out []byte, _ *table.Table) []byte { return out },
			func(out []byte, t *table.Table, row table.Row) []byte { return append(t.AppendRow(out, row), '\n') },
		},
	}
	formatNames = map[string]string{"text/csv": "csv", "application/x-ndjson": "ndjson"}
	offered     = []string{"application/json", "text/csv", "application/x-ndjson"}
)

// exportFormat returns the format that the call asks for, or nil for a page of JSON.
func (c *call) exportFormat() *exportFormat {
	name := c.query.Get("format")
	if name == "" {
		c.w.Header().Set("Vary", "Accept")
		return exportFormats[formatNames[goautoneg.Negotiate(c.r.Header.Get("Accept"), offered)]]
	}
	format, ok := exportFormats[name]
	if !ok {
		c.refuse("format must be json, csv or ndjson")
	}
	return format
}

// An export is an answer that has begun.
type export struct {
	call   *call
	format *exportFormat
	table  *table.Table
	out    []byte
}

func (c *call) beginExport(format *exportFormat, t *table.Table) *export {
	begin(c.w, http.StatusOK, []string{format.contentType})
	return &export{c, format, t, format.header(nil, t)}
}

func (e *export) send(rows []table.Row) (err error) {
	for _, row := range rows {
		e.out, err = e.call.sendFull(e.format.row(growFor(e.out, row), e.table, row))
		if err != nil {
			return err
		}
	}
	err = e.call.sendPart(e.out)
	e.out = nil // The page's reservation covers the buffer, and is about to be released.
	return err
}

// exportTable reads page by page, so a slow client holds no connection to the database.
func (a *API) exportTable(c *call, format *exportFormat, cursor string, limit int64) error {
	page, err := a.Service.Inspect.Rows(c.ctx, c.table, cursor, int(min(limit, firstExportPage)), &c.memory)
	if err != nil {
		return err
	}
	e := c.beginExport(format, page.Table)
	for e.send(page.Rows) == nil {
		limit -= int64(len(page.Rows))
		if page.Next == "" || limit == 0 {
			return nil
		}
		// The database sends all the rows that it is asked for, even those that no longer fit in the page.
		size := min(limit, 2*int64(len(page.Rows)), exportPage)
		page, err = a.nextPage(c, page.Next, int(size))
		if err == nil && !slices.Equal(page.Table.Columns, e.table.Columns) {
			err = errors.New("the table's columns changed")
		}
		if err != nil {
			a.Log.Warn("export broken off", "table", c.table, "error", err)
			break
		}
	}
	panic(http.ErrAbortHandler) // The status has gone out, so only a missing end can show the break.
}

// nextPage reads a page in place of the one that was sent. It waits for memory for as long as
// the client does, since an export that has begun cannot be refused.
func (a *API) nextPage(c *call, cursor string, size int) (inspect.Page, error) {
	c.memory.Release()
	if err := a.authorize(c); err != nil { // An export can outlive its token.
		return inspect.Page{}, err
	}
	for {
		page, err := a.Service.Inspect.Rows(c.ctx, c.table, cursor, size, &c.memory)
		if !errors.Is(err, mempool.ErrExhausted) {
			return page, err
		}
	}
}
