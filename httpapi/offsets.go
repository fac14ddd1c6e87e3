package httpapi

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/client"
	"mergeq/service/admin"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

const maxNote = 1000

func (a *API) offsets(c *call) error {
	at, partitions := c.position("at", checkpoint.Stored), c.partitions()
	t, err := a.lookUpActive(c)
	if err != nil {
		return err
	}
	offsets, err := a.Service.Inspect.Offsets(c.ctx, t, at, partitions)
	return c.ok(object{"partitions": offsets}, err)
}

func (a *API) seek(c *call) error {
	var body struct {
		To         jsontext.Value      `json:"to"`
		Partitions []int               `json:"partitions"`
		Note       string              `json:"note"`
		Force      bool                `json:"force"`
		Expect     *client.Expectation `json:"expect"`
	}
	inQuery := c.partitions()
	if err := c.readSettings(&body, fault.InvalidParameter); err != nil {
		return err
	}
	if len(body.To) == 0 || len(body.Note) > maxNote {
		return fault.New(fault.InvalidParameter, `a seek needs "to", and may have a "note" of up to %d bytes`, maxNote)
	}
	to, err := checkpoint.ParsePosition(table.Unquote(string(body.To)), time.Now())
	if err != nil {
		return err
	}
	seek := admin.Seek{To: to, Partitions: append(inQuery, body.Partitions...), Note: body.Note, Force: body.Force, Expect: body.Expect}
	return c.ok(a.Service.Admin.Seek(c.ctx, c.table, seek))
}

func (a *API) setPaused(paused bool) func(*call) error {
	return func(c *call) error {
		var body struct {
			Partitions []int `json:"partitions"`
		}
		inQuery := c.partitions()
		if err := c.readSettings(&body, fault.InvalidParameter); err != nil {
			return err
		}
		partitions, err := a.Service.Admin.SetPaused(c.ctx, c.table, append(inQuery, body.Partitions...), paused)
		return c.ok(object{"paused": partitions}, err)
	}
}

func (a *API) trim(c *call) error {
	if err := c.readSettings(&struct{}{}, fault.InvalidParameter); err != nil {
		return err
	}
	return c.ok(a.Service.Admin.Trim(c.ctx, c.table, checkpoint.Stored))
}
