package httpapi

import (
	"net/http"

	"mergeq/service/inspect"
	"mergeq/table"
)

const maxPage = 10_000

func (a *API) rows(c *call) error {
	limit, cursor, key, pending := c.number("limit", 100, 1, maxPage), c.query.Get("cursor"), c.query["key"], c.flag("pending")
	if pending && key == nil {
		c.refuse("pending=true needs a key; /merged shows what a whole range adds up to")
	}
	if c.err != nil {
		return c.err
	}
	if key != nil {
		return c.sendRows(a.Service.Inspect.Row(c.ctx, c.table, key, pending))
	}
	return c.sendRows(a.Service.Inspect.Rows(c.ctx, c.table, cursor, int(limit)))
}

func (a *API) merged(c *call) error {
	span := c.recordRange()
	t, err := a.lookUp(c)
	if err != nil {
		return err
	}
	return withSlot(a.merges, func() error { return c.sendRows(a.Service.Inspect.Merged(c.ctx, t, span)) })
}

func (c *call) sendRows(page inspect.Page, err error) error {
	if err != nil {
		return err
	}
	out := []byte(`{"rows":[`)
	for i, row := range page.Rows {
		if i > 0 {
			out = append(out, ',')
		}
		out = page.Table.AppendRow(out, row)
	}
	if out = append(out, `],"next":`...); page.Next == "" {
		out = append(out, "null"...)
	} else {
		out = table.AppendString(out, page.Next)
	}
	send(c.w, http.StatusOK, jsonType, append(out, "}\n"...))
	return nil
}
