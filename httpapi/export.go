package httpapi

import (
	"errors"
	"net/http"
	"slices"

	"github.com/munnerz/goautoneg"

	"mergeq/service/inspect"
	"mergeq/sheet"
	"mergeq/table"
)

const (
	exportPage = 5000
	exportPart = 256 << 10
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
	w      http.ResponseWriter
	format *exportFormat
	table  *table.Table
	out    []byte
}

func (c *call) beginExport(format *exportFormat, t *table.Table) *export {
	begin(c.w, http.StatusOK, []string{format.contentType})
	return &export{c.w, format, t, format.header(nil, t)}
}

func (e *export) send(rows []table.Row) error {
	for _, row := range rows {
		if e.out = e.format.row(e.out, e.table, row); len(e.out) >= exportPart {
			if err := e.flush(); err != nil {
				return err
			}
		}
	}
	return e.flush()
}

func (e *export) flush() error {
	part := e.out
	e.out = e.out[:0]
	return sendPart(e.w, part)
}

// exportTable reads page by page, so a slow client holds no connection to the database.
func (a *API) exportTable(c *call, format *exportFormat, cursor string, limit int64) error {
	read := func(cursor string) (inspect.Page, error) {
		page, err := a.Service.Inspect.Rows(c.ctx, c.table, cursor, int(min(limit, exportPage)))
		limit -= int64(len(page.Rows))
		return page, err
	}
	page, err := read(cursor)
	if err != nil {
		return err
	}
	e := c.beginExport(format, page.Table)
	for e.send(page.Rows) == nil {
		if page.Next == "" || limit == 0 {
			return nil
		}
		if page, err = read(page.Next); err == nil && !slices.Equal(page.Table.Columns, e.table.Columns) {
			err = errors.New("the table's columns changed")
		}
		if err != nil {
			a.Log.Warn("export broken off", "table", c.table, "error", err)
			break
		}
	}
	panic(http.ErrAbortHandler) // The status has gone out, so only a missing end can show the break.
}
