package httpapi

import (
	"math"
	"net/http"
	"slices"

	"mergeq/service/inspect"
	"mergeq/table"
)

const maxPage = 10_000

func (a *API) rows(c *call) error {
	format, cursor, key, pending := c.exportFormat(), c.query.Get("cursor"), c.query["key"], c.flag("pending")
	usual, most := int64(100), int64(maxPage)
	if format != nil {
		usual, most = math.MaxInt64, math.MaxInt64
	}
	limit := c.number("limit", usual, 1, most)
	if format != nil && key == nil && c.wantsOnlyHeaders() {
		limit = 1
	}
	if pending && key == nil {
		c.refuse("pending=true needs a key; /merged shows what a whole range adds up to")
	}
	switch {
	case c.err != nil:
		return c.err
	case pending:
		return c.sendRows(a.Service.Inspect.Pending(c.ctx, c.table, key, &c.memory))
	case key != nil:
		return c.sendRows(a.Service.Inspect.Row(c.ctx, c.table, key, &c.memory))
	case format != nil:
		return a.exportTable(c, format, cursor, limit)
	default:
		return c.sendRows(a.Service.Inspect.Rows(c.ctx, c.table, cursor, int(limit), &c.memory))
	}
}

func (a *API) merged(c *call) error {
	span := c.recordRange()
	c.exportFormat() // A bad one is refused before the work.
	t, err := a.lookUpActive(c)
	if err != nil {
		return err
	}
	return withSlot(a.merges, func() error { return c.sendRows(a.Service.Inspect.Merged(c.ctx, t, span, &c.memory)) })
}

func (c *call) sendRows(page inspect.Page, err error) error {
	if err != nil {
		return err
	}
	if format := c.exportFormat(); format != nil {
		_ = c.beginExport(format, page.Table).send(page.Rows) // The client has gone.
		return nil
	}
	begin(c.w, http.StatusOK, jsonType)
	out := []byte(`{"rows":[`)
	for i, row := range page.Rows {
		if i > 0 {
			out = append(out, ',')
		}
		out, err = c.sendFull(page.Table.AppendRow(growFor(out, row), row))
		if err != nil {
			panic(http.ErrAbortHandler) // The client has gone, or was cut off.
		}
	}
	out = append(out, `],"next":`...)
	if page.Next == "" {
		out = append(out, "null"...)
	} else {
		out = table.AppendString(out, page.Next)
	}
	_ = c.sendPart(append(out, "}\n"...)) // The client has gone.
	return nil
}

// growFor makes room for a row's values at once. Growing for each would copy a large row many times.
func growFor(out []byte, row table.Row) []byte {
	const nameAndQuotes = 80
	size := 0
	for i := range row {
		size += len(row[i].S) + nameAndQuotes
	}
	return slices.Grow(out, size)
}
