package httpapi

import (
	"time"

	"mergeq/client"
	"mergeq/service/admin"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// maxNote is the length in bytes of the longest note that a seek may leave in the history.
const maxNote = 1000

func (a *API) resolvePosition(c *call) error {
	at := c.query.position("at", checkpoint.Stored)
	partitions := c.query.partitions()
	stream, err := c.activeStream()
	if err != nil {
		return err
	}
	offsets, err := a.Service.Inspect.Offsets(c.ctx, stream, at, partitions)
	if err != nil {
		return err
	}
	return c.ok(client.Offsets{Partitions: offsets})
}

// seek takes partitions from both the query and the body, as pause and resume do.
func (a *API) seek(c *call) error {
	partitions := c.query.partitions()
	var request client.SeekRequest
	if err := c.readSettings(&request, fault.InvalidParameter); err != nil {
		return err
	}
	if len(request.To) == 0 || len(request.Note) > maxNote {
		return fault.New(fault.InvalidParameter, `a seek needs "to", and may have a "note" of up to %d bytes`, maxNote)
	}
	// The position is a JSON string or a number.
	to, err := checkpoint.ParsePosition(table.Unquote(string(request.To)), time.Now())
	if err != nil {
		return err
	}

	result, err := a.Service.Admin.Seek(c.ctx, c.table, admin.Seek{
		To:         to,
		Partitions: append(partitions, request.Partitions...),
		Note:       request.Note,
		Force:      request.Force,
		Expect:     request.Expect,
	})
	if err != nil {
		return err
	}
	return c.ok(result)
}

func (a *API) pause(c *call) error  { return a.setPaused(c, true) }
func (a *API) resume(c *call) error { return a.setPaused(c, false) }

func (a *API) setPaused(c *call, paused bool) error {
	partitions := c.query.partitions()
	var request client.PauseRequest
	if err := c.readSettings(&request, fault.InvalidParameter); err != nil {
		return err
	}
	allPaused, err := a.Service.Admin.SetPaused(c.ctx, c.table, append(partitions, request.Partitions...), paused)
	if err != nil {
		return err
	}
	return c.ok(client.PauseResult{Paused: allPaused})
}

func (a *API) trim(c *call) error {
	if err := c.readNoSettings(); err != nil {
		return err
	}
	result, err := a.Service.Admin.Trim(c.ctx, c.table, checkpoint.Stored)
	if err != nil {
		return err
	}
	return c.ok(result)
}
