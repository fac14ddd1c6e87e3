package httpapi

import (
	"math"
	"net/http"
	"slices"

	"mergeq/service/catalog"
	"mergeq/service/inspect"
	"mergeq/table"
)

// The number of rows or rejects in a page of JSON.
const (
	defaultPage = 100
	maxPage     = 10_000
)

// listRows answers with one row, a page of rows, or an export of all that have a prefix of the key.
func (a *API) listRows(c *call) error {
	format := c.exportFormat()
	selection := inspect.Selection{
		Key: c.query.key(), After: c.query.text("after"), Columns: c.query.columns(), Cursor: c.query.text("cursor"),
	}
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
	if pending && selection.After != "" {
		c.query.refuse("pending=true is for one row, so it cannot go with after")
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
		return c.exportTable(format, selection, limit)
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
	return c.export(format, page, nil)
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
